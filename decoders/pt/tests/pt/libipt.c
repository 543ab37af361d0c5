/* Prints each instruction's address as libipt decodes it, and a line for each overflow.
 * Usage: libipt TRACE FILTER_START FILTER_END [CODE ADDRESS]... */
#include <intel-pt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static uint8_t trace[1 << 24];

int main(int argc, char **argv) {
    FILE *file = fopen(argv[1], "rb");
    if (!file) return 2;
    struct pt_config config;
    pt_config_init(&config);
    config.begin = trace;
    config.end = trace + fread(trace, 1, sizeof trace, file);
    config.addr_filter.addr0_a = strtoull(argv[2], NULL, 10);
    config.addr_filter.addr0_b = strtoull(argv[3], NULL, 10) - 1;
    if (config.addr_filter.addr0_a) {
        config.addr_filter.config.ctl.addr0_cfg = 1;
        config.errata.skl014 = 1;
    }
    struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
    for (int i = 4; i + 1 < argc; i += 2) {
        uint64_t address = strtoull(argv[i + 1], NULL, 10);
        struct pt_image *image = pt_insn_get_image(decoder);
        if (pt_image_add_file(image, argv[i], 0, UINT32_MAX, NULL, address) < 0) return 2;
    }
    int status = pt_insn_sync_forward(decoder);
    while (status >= 0) {
        if (status & pts_event_pending) {
            struct pt_event event;
            status = pt_insn_event(decoder, &event, sizeof event);
            if (status >= 0 && event.type == ptev_overflow) puts("overflow");
        } else {
            struct pt_insn instruction = {0};
            status = pt_insn_next(decoder, &instruction, sizeof instruction);
            if (instruction.iclass != ptic_error) printf("%" PRIu64 "\n", instruction.ip);
        }
    }
    if (status == -pte_eos) return 0;
    fprintf(stderr, "%s\n", pt_errstr(pt_errcode(status)));
    return 1;
}
