//! The sources of one machine's events.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::vendor::{self, VendorEvent};
use super::{Error, Pmu};
use crate::perfdata::generic;
use crate::tracepoint::{self, Format, Tracefs, Tracepoint};

/// The events of one machine.
#[derive(Debug)]
pub struct Catalog {
    pmus: Vec<Arc<Pmu>>,
    pub(super) vendor: Vec<VendorEvent>,
    /// Found on first use, since that may mount it.
    tracefs: OnceLock<Tracefs>,
}

/// A named event, for a list.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listed {
    /// `hardware`, `software`, `cache`, `vendor`, `tracepoint` or a PMU's name.
    pub source: String,
    /// What to write after `-e`, the usual name first.
    pub names: Vec<String>,
    /// What it counts; for a PMU's alias its terms, and for a tracepoint its fields' names.
    pub description: String,
}

impl Catalog {
    /// This machine's events. As for perf, `SYSFS_PATH` stands in for `/sys`.
    pub fn system() -> Self {
        Self::from_sysfs(std::env::var_os("SYSFS_PATH").map_or("/sys".into(), PathBuf::from))
    }

    /// The events of the sysfs at `root`.
    pub fn from_sysfs(root: impl AsRef<Path>) -> Self {
        Self {
            pmus: Pmu::all(root.as_ref()).into_iter().map(Arc::new).collect(),
            vendor: Vec::new(),
            tracefs: OnceLock::new(),
        }
    }

    /// Takes tracepoints from `tracefs` rather than from this machine's.
    pub fn with_tracefs(mut self, tracefs: Tracefs) -> Self {
        self.tracefs = tracefs.into();
        self
    }

    /// Adds a CPU's own events: a JSON file in perf's or Intel's form, or a directory of them.
    pub fn add_list(&mut self, path: impl AsRef<Path>) -> Result<(), Error> {
        self.vendor.extend(vendor::load(path.as_ref())?);
        Ok(())
    }

    /// The files that vendors' events came from.
    pub(crate) fn lists(&self) -> impl Iterator<Item = &Path> {
        self.vendor.chunk_by(|a, b| a.file == b.file).map(|events| &*events[0].file)
    }

    /// Every PMU, by name.
    pub(crate) fn pmus(&self) -> impl Iterator<Item = &Arc<Pmu>> + Clone {
        self.pmus.iter()
    }

    /// The PMU of this name, such as `cpu` or `cs_etm`.
    pub fn pmu(&self, name: &str) -> Option<&Pmu> {
        self.pmus().find(|pmu| pmu.name == name).map(Arc::as_ref)
    }

    /// Whether the CPUs have counters, for the generic hardware and cache events.
    pub fn has_counters(&self) -> bool {
        self.pmus().any(|pmu| pmu.is_core())
    }

    /// The tracefs that tracepoints come from.
    pub(crate) fn tracefs(&self) -> Result<&Tracefs, tracepoint::Error> {
        if let Some(tracefs) = self.tracefs.get() {
            return Ok(tracefs);
        }
        let found = Tracefs::system()?;
        Ok(self.tracefs.get_or_init(|| found))
    }

    /// Every named event but the tracepoints.
    pub fn list(&self) -> Vec<Listed> {
        let listed = |source: &str, names, description: &str| Listed {
            source: source.to_owned(),
            names,
            description: description.to_owned(),
        };
        let generic = generic::all().into_iter();
        let mut all: Vec<Listed> = generic.map(|(s, n, d)| listed(s, n, &d)).collect();
        for pmu in self.pmus() {
            for (alias, terms) in &pmu.aliases {
                let name = format!("{}/{alias}/", pmu.name);
                all.push(listed(&pmu.name, vec![name], terms));
            }
        }
        let vendor = self.vendor.iter();
        all.extend(vendor.map(|e| listed("vendor", vec![e.name.clone()], &e.description)));
        all
    }

    /// Every tracepoint. Reading them usually takes root.
    pub fn list_tracepoints(&self) -> Result<Vec<Listed>, Error> {
        let listed = |format: Format| Listed {
            source: "tracepoint".into(),
            names: vec![format!("{}:{}", format.system, format.name)],
            description: Vec::from_iter(format.fields.into_iter().map(|it| it.name)).join(", "),
        };
        Ok(self.formats(&self.tracefs()?.find("*:*")?)?.into_iter().map(listed).collect())
    }

    pub(super) fn formats(&self, of: &[Tracepoint]) -> Result<Vec<Format>, Error> {
        Ok(self.tracefs()?.tracing_data(of)?.parsed().collect())
    }
}
