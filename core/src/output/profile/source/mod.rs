//! Counts in terms of the source: reports, annotated functions, coverage and compilers' profiles.

mod annotation;
mod gcc;
mod hotspots;
mod instructions;
mod lcov;
mod llvm;
mod loops;
mod samples;
mod spots;

pub use annotation::Annotation;
pub use hotspots::{HotspotView, Hotspots};
pub use spots::Grouping;

use super::Counts;
use super::choice::{Chosen, Refusal};
use super::counted::Counted;
use crate::image::Image;
use instructions::CountedCode;
use samples::{Dialect, SampleProfile};

use crate::parallel::par_map;

/// What to do about a binary that has no line tables.
const ADD_LINES: &str = "build it with -g, or give its debug file with --image";

/// The builds of one program, ready to be added up line by line.
pub struct Builds<'a>(Vec<CountedCode<'a>>);

impl<'a> Builds<'a> {
    pub fn new(chosen: &'a [Chosen]) -> Result<Self, Refusal> {
        let open = |(counted, image): &'a Chosen| {
            let image = image.as_ref().ok_or_else(|| Refusal::NeedsFile(counted.to_string()))?;
            let code = CountedCode::new(counted, image);
            code.has_lines().then_some(code).ok_or_else(|| Refusal::Source(lacks_lines(counted)))
        };
        chosen.iter().map(open).collect::<Result<_, _>>().map(Self)
    }

    pub fn llvm_sample(&self) -> Result<String, Refusal> {
        let has_probes = |code: &&CountedCode| code.image.has_section(".pseudo_probe");
        if let Some(CountedCode { counted, .. }) = self.0.iter().find(has_probes) {
            return Err(Refusal::Source(format!(
                "{counted} was built with pseudo-probes, so its compiler takes no profile by line; \
                 write --format llvm, and give that to llvm-profgen --unsymbolized-profile \
                 --use-offset=0"
            )));
        }
        Ok(llvm::write(&self.samples(llvm::dialect)?))
    }

    pub fn gcc(&self) -> Result<Vec<u8>, Refusal> {
        Ok(gcc::write(&self.samples(|_| gcc::DIALECT)?))
    }

    pub fn lcov(&self) -> Result<String, Refusal> {
        let mut coverage = lcov::Coverage::default();
        for code in &self.0 {
            code.needs_symbols()?;
            coverage.add_build(code);
        }
        Ok(coverage.write())
    }

    fn samples(&self, dialect: fn(&Image) -> Dialect) -> Result<SampleProfile<'a>, Refusal> {
        let mut profile = SampleProfile::new();
        for code in &self.0 {
            code.needs_symbols()?;
            let is_declared = |address| code.frames(address).any(|frame| frame.first_line != 0);
            if !code.ran.iter().any(|it| is_declared(it.address)) {
                return Err(Refusal::Source(code.lacks_split_file().unwrap_or(format!(
                    "the debug information of {} does not say where its functions begin; build \
                     it with -g, or add clang's -fdebug-info-for-profiling",
                    code.counted
                ))));
            }
            samples::add_build(&mut profile, samples::of_build(code, &dialect(code.image)));
        }
        Ok(profile)
    }
}

impl CountedCode<'_> {
    /// Whether any of the code that ran has a line.
    fn has_lines(&self) -> bool {
        let line = |address| self.image.line(self.image.offset(address)?);
        self.ran.iter().any(|it| line(it.address).is_some())
    }

    fn needs_symbols(&self) -> Result<(), Refusal> {
        let has_line = |address| self.frames(address).any(|frame| frame.line != 0);
        let any = self.symbols_that_ran().any(|symbol| has_line(symbol.start));
        any.then_some(()).ok_or_else(|| {
            let remedy = "give a file of this build that still has them with --image";
            Refusal::Source(format!("{} has no symbols for its functions; {remedy}", self.counted))
        })
    }

    fn lacks_split_file(&self) -> Option<String> {
        lacks_split_file(self.counted, self.image)
    }
}

/// A warning, if the frames that were asked for so far needed a file that was not found.
pub fn lacks_split_file(counted: &Counted, image: &Image) -> Option<String> {
    Some(format!(
        "{counted} has its inlined calls and first lines in files such as {}, which was not found; \
         put those files, or the .dwp file, beside the binary",
        image.missing_split_file()?
    ))
}

fn lacks_lines(counted: &Counted) -> String {
    format!("{counted} has no line tables for the code that ran; {ADD_LINES}")
}

impl Counts {
    /// The code of every binary that is at hand, the busiest first, and a warning for each other.
    fn code(&self) -> Result<(Vec<CountedCode<'_>>, Vec<String>), Refusal> {
        let (mut found, mut absent) = (Vec::new(), Vec::new());
        for counted in self.binaries.values().filter(|it| !it.ranges.0.is_empty()) {
            match &counted.image {
                Some(image) => found.push((counted, &**image)),
                None => absent.push(Refusal::NeedsFile(counted.to_string())),
            }
        }
        if found.is_empty() {
            return Err(absent.into_iter().next().unwrap_or(Refusal::NoBranches));
        }
        let mut code = par_map(&found, |it| CountedCode::new(it.0, it.1));
        code.sort_by_cached_key(|it| std::cmp::Reverse(it.total()));
        Ok((code, absent.iter().map(|why| format!("a binary is left out: {why}")).collect()))
    }
}
