//! Binaries and debug files from debuginfod servers, through the cache that GDB and perf use too.

#[cfg(feature = "debuginfod")]
mod http;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;
use std::{env, fmt, fs, io};

use foldhash::HashMap;

use super::binary_file::{BinaryFile, Candidate};
use super::{Attempt, BuildId, Unusable};
use crate::file::Bytes;
use crate::parallel::lock;

/// How long a miss is remembered, unless the cache's `cache_miss_s` says otherwise.
const MISS_SECONDS: u64 = 600;

/// What a server has for a build id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Artifact {
    Executable,
    Debuginfo,
}

impl Artifact {
    /// In URLs and in the cache.
    fn name(self) -> &'static str {
        match self {
            Self::Executable => "executable",
            Self::Debuginfo => "debuginfo",
        }
    }
}

/// The servers in `DEBUGINFOD_URLS`.
pub struct Debuginfod {
    servers: Vec<Server>,
    cache: PathBuf,
    client: OnceLock<http::Client>,
    /// The answers so far. The lock also keeps two threads from fetching one file.
    answers: Mutex<HashMap<(String, Artifact), Answer>>,
    warn: fn(&str),
}

/// The file, or why each server did not give it.
type Answer = Result<BinaryFile, Vec<Option<String>>>;

struct Server {
    url: String,
    /// Why it is not asked any more.
    down: OnceLock<String>,
}

/// Why a server gave no file.
#[cfg_attr(not(feature = "debuginfod"), allow(dead_code))]
enum Failure {
    Absent,
    /// The server may do better with another file.
    File(String),
    Server(String),
}

impl Debuginfod {
    /// `None` unless the environment names a server. `warn` is told of each one that is down.
    pub fn from_environment(warn: fn(&str)) -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        // The list may also say how signatures are to be checked, as in `ima:enforcing`.
        let urls = urls.split_whitespace().filter(|url| !url.starts_with("ima:"));
        let servers = Vec::from_iter(urls.map(Server::new));
        let (client, answers) = Default::default();
        (!servers.is_empty()).then(|| Self { servers, cache: cache(), client, answers, warn })
    }

    /// The file with this build id, or else each place that lacks it.
    pub(super) fn find(&self, id: BuildId, artifact: Artifact) -> impl Iterator<Item = Candidate> {
        id.spellings().flat_map(move |spelling| {
            let mut answers = lock(&self.answers);
            let place = self.cache.join(&spelling).join(artifact.name());
            let answer = answers.entry((spelling.clone(), artifact));
            match answer.or_insert_with(|| self.fetch(id, &spelling, artifact, &place)) {
                Ok(file) => vec![Ok(file.clone())],
                Err(failures) if failures.is_empty() => {
                    vec![Err(Attempt { place, reason: Unusable::RecentMiss })]
                }
                Err(failures) => {
                    Vec::from_iter(self.servers.iter().zip(failures).map(|(it, why)| {
                        let reason = why.clone().map_or(Unusable::NotOnServer, Unusable::Download);
                        Err(Attempt { place: it.to_string().into(), reason })
                    }))
                }
            }
        })
    }

    fn fetch(&self, id: BuildId, spelling: &str, artifact: Artifact, place: &Path) -> Answer {
        let cached = BinaryFile::read(place.into(), Bytes::peek(place));
        if let Ok(Ok(file)) = cached.map(|file| file.check_build(id)) {
            return Ok(file);
        }
        let mut failures = Vec::new();
        if self.is_recent_miss(place) {
            return Err(failures);
        }
        for server in &self.servers {
            let url = format!("{}/buildid/{spelling}/{}", server.url, artifact.name());
            let outcome = match server.down.get() {
                Some(why) => Err(Failure::File(why.clone())),
                None => self.download(&url, id, place),
            };
            failures.push(match outcome {
                Ok(file) => return Ok(file),
                Err(Failure::Absent) => None,
                Err(Failure::File(why)) => Some(why),
                Err(Failure::Server(why)) => {
                    (self.warn)(&format!(
                        "the debuginfod server {server} is not asked again in this run: {why}; \
                         check DEBUGINFOD_URLS, or unset it"
                    ));
                    Some(server.down.get_or_init(|| why).clone())
                }
            });
        }
        if failures.iter().all(Option::is_none) {
            // An empty file is the cache's note of a miss. Without it, the servers are asked again.
            let _ = stage(place).and_then(|empty| Ok(empty.persist(place)?));
        }
        Err(failures)
    }

    fn is_recent_miss(&self, place: &Path) -> bool {
        let setting = fs::read_to_string(self.cache.join("cache_miss_s")).ok();
        let seconds = setting.and_then(|it| it.trim().parse().ok()).unwrap_or(MISS_SECONDS);
        let miss = fs::metadata(place).ok().filter(|it| it.len() == 0);
        let age = miss.and_then(|it| it.modified().ok()?.elapsed().ok());
        age.is_some_and(|age| age < Duration::from_secs(seconds))
    }

    /// The file gets its name in the cache only once it is whole, and known to be the right build.
    fn download(&self, url: &str, id: BuildId, place: &Path) -> Result<BinaryFile, Failure> {
        let body = self.client.get_or_init(http::Client::from_environment).get(url)?;
        let unwritable = |error: io::Error| {
            let cache = self.cache.display();
            Failure::Server(format!("cannot write to {cache} (DEBUGINFOD_CACHE_PATH): {error}"))
        };
        let mut staged = stage(place).map_err(unwritable)?;
        body.copy_to(staged.as_file_mut())?;
        let file = BinaryFile::read(place.into(), Bytes::peek(staged.path()));
        let file = file.map_err(|it| it.reason).and_then(|file| file.check_build(id));
        let file = file.map_err(|reason| Failure::File(format!("what it sent is {reason}")))?;
        staged.persist(place).map_err(|failed| unwritable(failed.error))?;
        Ok(file)
    }
}

impl Server {
    fn new(url: &str) -> Self {
        let scheme = if url.contains("://") { "" } else { "http://" };
        Self { url: format!("{scheme}{}", url.trim_end_matches('/')), down: OnceLock::new() }
    }
}

/// Without any password, since this ends up in logs and reports.
impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (scheme, rest) = self.url.split_once("://").unwrap_or_default();
        write!(f, "{scheme}://{}", rest.rsplit_once('@').map_or(rest, |(_, host)| host))
    }
}

impl fmt::Debug for Debuginfod {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.servers.iter().map(Server::to_string)).finish()
    }
}

/// As debuginfod-client-config(7) chooses it.
fn cache() -> PathBuf {
    let folder = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let home = env::home_dir().unwrap_or_else(|| "/".into());
    let old = Some(home.join(".debuginfod_client_cache")).filter(|it| it.is_dir());
    let usual = folder("XDG_CACHE_HOME").unwrap_or(home.join(".cache")).join("debuginfod_client");
    folder("DEBUGINFOD_CACHE_PATH").or(old).unwrap_or(usual)
}

fn stage(place: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = place.parent().unwrap_or(place);
    fs::create_dir_all(folder)?;
    tempfile::NamedTempFile::new_in(folder)
}

/// Without a client, the cache is still read.
#[cfg(not(feature = "debuginfod"))]
mod http {
    use super::Failure;

    pub struct Client;
    pub enum Body {}

    impl Client {
        pub fn from_environment() -> Self {
            Self
        }

        pub(super) fn get(&self, _: &str) -> Result<Body, Failure> {
            Err(Failure::Server("this build lacks the cargo feature `debuginfod`".into()))
        }
    }

    impl Body {
        pub(super) fn copy_to(self, _: &mut std::fs::File) -> Result<(), Failure> {
            match self {}
        }
    }
}
