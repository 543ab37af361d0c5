/*
 * The program that the guest tests record. Its arguments are steps, taken in order.
 *
 * The stand-in trace unit emits a burst each time a traced thread leaves its CPU, so a nap is the
 * unit of trace.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int calls;

__attribute__((noinline)) void chosen(void)
{
	calls++;
}

static long sleeps(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* On a slow host, a timer can expire before the thread has left the CPU. */
static void nap(int times)
{
	long last = sleeps() + times;

	while (sleeps() < last)
		usleep(2000);
}

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	if (!file || fputs(text, file) < 0 || fclose(file)) {
		perror(path);
		exit(99);
	}
}

static void *helper(void *name)
{
	prctl(PR_SET_NAME, name);
	nap(3);
	if (!strcmp(name, "caller")) {
		printf("caller %d\n", gettid());
		chosen();
	}
	return NULL;
}

static void *idler(void *unused)
{
	prctl(PR_SET_NAME, "idler");
	for (;;)
		usleep(20000);
}

int main(int count, char **step)
{
	pthread_t thread;

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (step++; *step; step++) {
		if (!strcmp(*step, "nap")) {
			nap(atoi(*++step));
		} else if (!strcmp(*step, "meek")) {
			/* From here on it runs only when nothing else wants its CPU. */
			if (sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }))
				return 99;
		} else if (!strcmp(*step, "call")) {
			chosen();
		} else if (!strcmp(*step, "where")) {
			printf("chosen %lx\n", (unsigned long)chosen);
		} else if (!strcmp(*step, "thread")) {
			pthread_create(&thread, NULL, helper, *++step);
			pthread_join(thread, NULL);
		} else if (!strcmp(*step, "idler")) {
			pthread_create(&thread, NULL, idler, NULL);
		} else if (!strcmp(*step, "child")) {
			if (!fork()) {
				helper("child");
				_exit(0);
			}
			wait(NULL);
		} else if (!strcmp(*step, "await")) {
			for (step++; access(*step, F_OK);)
				usleep(20000);
		} else if (!strcmp(*step, "write")) {
			write_file(step[1], step[2]);
			step += 2;
		} else if (!strcmp(*step, "signal")) {
			kill(getppid(), atoi(*++step));
		} else if (!strcmp(*step, "memlock")) {
			rlim_t bytes = atol(*++step);

			setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes });
		} else if (!strcmp(*step, "nobody")) {
			if (setgid(65534) || setuid(65534))
				return 99;
		} else if (!strcmp(*step, "exec")) {
			execvp(step[1], step + 1);
			return 99;
		} else if (!strcmp(*step, "exit")) {
			return atoi(step[1]);
		} else {
			fprintf(stderr, "no such step: %s\n", *step);
			return 99;
		}
	}
	return 0;
}
