//! Binaries and debug files from servers that each test starts on the loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use auxtrace_synth::oracle;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{Ran, Scratch, assert_says, program};

const DEMO: &str = "testdata/etm/demo";
const BRANCHES: &str = "show branches -F from,to";

struct Server {
    url: String,
    /// The head of each.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    /// `answer` is given the last part of each URL. With no answer, the server stays silent.
    fn start(
        tls: Option<ServerConfig>,
        answer: impl Fn(&str) -> Option<Vec<u8>> + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (requests, tls) = (Arc::<Mutex<Vec<String>>>::default(), tls.map(Arc::new));
        let seen = requests.clone();
        trait Stream: Read + Write {}
        impl<T: Read + Write> Stream for T {}
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut stream: Box<dyn Stream> = match tls.clone() {
                    Some(tls) => {
                        Box::new(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket))
                    }
                    None => Box::new(socket),
                };
                let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|it| !it.is_empty())).join("\n");
                let Some(path) = head.split(' ').nth(1) else { continue };
                seen.lock().unwrap().push(head.clone());
                let _ = match answer(path.rsplit('/').next().unwrap()) {
                    Some(response) => stream.write_all(&response).and_then(|()| stream.flush()),
                    None => stream.read(&mut [0]).map(drop),
                };
            }
        });
        Self { url, requests }
    }

    fn of(file: Vec<u8>) -> Self {
        Self::start(None, move |_| response(200, &file))
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn response(status: u32, body: &[u8]) -> Option<Vec<u8>> {
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
    Some([head.as_bytes(), body].concat())
}

fn demo() -> Vec<u8> {
    fs::read(DEMO).unwrap()
}

/// Runs `trace` on the demo's capture, with nothing else in its environment.
fn trace(scratch: &Scratch, line: &str, environment: &[(&str, &str)]) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_trace"));
    command.args(line.split(' ')).arg("testdata/etm/perf.data");
    if !line.contains("--symfs") {
        fs::create_dir_all(scratch.path("empty")).unwrap();
        command.arg("--symfs").arg(scratch.path("empty"));
    }
    command.env_clear().env("HOME", scratch.path("home")).envs(environment.iter().copied());
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    Ran { code: output.status.code().unwrap(), out, err }
}

fn from(scratch: &Scratch, urls: &str) -> Ran {
    trace(scratch, BRANCHES, &[("DEBUGINFOD_URLS", urls)])
}

#[track_caller]
fn assert_decoded(ran: &Ran) {
    assert_eq!(ran.code, 0, "{}", ran.err);
    assert!(
        ran.out == trace(&Scratch::new(), &format!("{BRANCHES} --symfs testdata/etm"), &[]).out
    );
}

fn cached(scratch: &Scratch) -> Vec<String> {
    let files = walkdir::WalkDir::new(scratch.path("home")).into_iter().flatten();
    let files = files.filter(|it| it.file_type().is_file());
    files.map(|it| it.path().display().to_string()).collect()
}

#[test]
fn a_binary_is_fetched_once_and_only_if_no_local_file_is_it() {
    let (scratch, server) = (Scratch::new(), Server::of(demo()));
    let local = format!("{BRANCHES} --symfs testdata/etm");
    assert_decoded(&trace(&scratch, &local, &[("DEBUGINFOD_URLS", &server.url)]));
    assert!(server.requests().is_empty());

    for _ in 0..2 {
        assert_decoded(&from(&scratch, &format!("ima:ignore {}/", server.url)));
    }
    let id = auxtrace::internals::image::BuildId::of(&demo()).unwrap();
    assert_eq!(server.requests().len(), 1);
    assert_says(&server.requests()[0], &[&format!("GET /buildid/{id}/executable ")]);
    let usual = scratch.path(&format!("home/.cache/debuginfod_client/{id}/executable"));
    assert_eq!(cached(&scratch), [usual.display().to_string()]);
    assert_eq!(trace(&scratch, BRANCHES, &[]).code, 1);
}

#[test]
fn lines_come_from_the_servers_debug_file() {
    if !oracle::available("llvm-objcopy-19") {
        return;
    }
    let scratch = Scratch::new();
    scratch.write("demo", demo());
    scratch.tool("llvm-objcopy-19 --only-keep-debug demo debuginfo");
    scratch.tool("llvm-objcopy-19 --strip-all-gnu demo executable");
    let folder = scratch.path("");
    let server = Server::start(None, move |name| response(200, &fs::read(folder.join(name)).ok()?));
    let line = "show branches -F sym,line";
    let fetched = trace(&scratch, line, &[("DEBUGINFOD_URLS", &server.url)]);
    assert_says(&fetched.out, &["demo.c:"]);
    assert!(fetched.out == trace(&scratch, &format!("{line} --symfs testdata/etm"), &[]).out);
    assert_eq!(server.requests().len(), 2);
}

#[test]
fn what_is_not_the_whole_of_the_right_build_is_neither_used_nor_kept() {
    let whole = response(200, &demo()).unwrap();
    for (answer, why) in [
        (response(200, &program(1).elf()), "what it sent is another build"),
        (response(200, b"<html>Sign in</html>"), "what it sent is not an ELF file"),
        (Some(whole[..whole.len() - 9].into()), "not asked again"),
        (response(503, b""), "503"),
    ] {
        let (scratch, bad) = (Scratch::new(), Server::start(None, move |_| answer.clone()));
        let ran = from(&scratch, &bad.url);
        assert_eq!(ran.code, 1);
        assert_says(&ran.err, &[why]);
        assert_eq!(cached(&scratch), [""; 0]);
        assert_decoded(&from(&scratch, &format!("{} {}", bad.url, Server::of(demo()).url)));
    }
}

#[test]
fn a_miss_is_remembered_for_as_long_as_the_cache_says() {
    let (scratch, server) = (Scratch::new(), Server::start(None, |_| response(404, b"")));
    assert_says(&from(&scratch, &server.url).err, &["the server does not have it"]);
    assert_says(&from(&scratch, &server.url).err, &["remove this file to ask again"]);
    assert_eq!(server.requests().len(), 1);
    scratch.write("home/.cache/debuginfod_client/cache_miss_s", "0\n");
    assert_decoded(&from(&scratch, &Server::of(demo()).url));
}

#[test]
fn a_silent_server_is_asked_once_and_is_one_warning() {
    let (scratch, silent) = (Scratch::new(), Server::start(None, |_| None));
    let url = silent.url.replace("://", "://user:secret@");
    let line = "profile --format bolt --keep-going testdata/pt/perf.data";
    let ran = trace(&scratch, line, &[("DEBUGINFOD_URLS", &url), ("DEBUGINFOD_TIMEOUT", "1")]);
    assert_eq!((ran.code, silent.requests().len()), (1, 1));
    assert_eq!(ran.err.matches("warning: the debuginfod server").count(), 1, "{}", ran.err);
    assert_says(&ran.err, &["DEBUGINFOD_TIMEOUT", "testdata/pt/", "testdata/etm/"]);
    assert!(!ran.err.contains("secret"));
}

#[test]
fn the_environment_gives_the_cache_the_headers_and_the_largest_size() {
    let (scratch, server) = (Scratch::new(), Server::of(demo()));
    let (headers, cache) = (scratch.write("headers", "X-Team: a:b\r\n\r\n"), scratch.path("here"));
    let up_to = |bytes: usize| {
        let environment = [
            ("DEBUGINFOD_URLS", &*server.url),
            ("DEBUGINFOD_HEADERS_FILE", headers.to_str().unwrap()),
            ("DEBUGINFOD_CACHE_PATH", cache.to_str().unwrap()),
            ("DEBUGINFOD_MAXSIZE", &bytes.to_string()),
        ];
        trace(&scratch, BRANCHES, &environment)
    };
    assert_says(&up_to(demo().len() - 1).err, &["larger than DEBUGINFOD_MAXSIZE"]);
    assert_decoded(&up_to(demo().len()));
    assert_says(&server.requests()[0], &["x-team: a:b"]);
    assert!(cache.is_dir() && cached(&scratch).is_empty());
}

#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    if !oracle::available("openssl") {
        return;
    }
    let scratch = Scratch::new();
    scratch.tool(
        "openssl req -x509 -newkey ed25519 -nodes -keyout key -out certificate -subj /CN=test \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let certificate = scratch.path("certificate");
    #[allow(deprecated)]
    let tls = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let tls =
        tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth().with_single_cert(
            vec![CertificateDer::from_pem_file(&certificate).unwrap()],
            PrivateKeyDer::from_pem_file(scratch.path("key")).unwrap(),
        );
    let server = Server::start(Some(tls.unwrap()), |_| response(200, &demo()));
    assert_says(&from(&scratch, &server.url).err, &["certificate"]);
    let trusted =
        [("DEBUGINFOD_URLS", &*server.url), ("SSL_CERT_FILE", certificate.to_str().unwrap())];
    assert_decoded(&trace(&scratch, BRANCHES, &trusted));
}
