//! A new output: who called whom and how often, for Graphviz.
//!
//!     cargo run --example call_graph -- testdata/pt/perf.data testdata/pt | dot -Tsvg

use std::collections::{BTreeMap, HashMap};

use auxtrace::{Location, Lookback, Opener, Output, Reader, Stretch};

struct CallGraph;

impl Output for CallGraph {
    type Carry = ();
    type Prelude = ();
    /// How often each call instruction went to each target.
    type Tally = HashMap<(Location, Location), u64>;

    fn lookback(&self) -> Lookback {
        Lookback::Nothing
    }

    fn prepare(&self, (): &mut (), _: &[Stretch], _: &mut Reader) {}

    fn render(
        &self,
        (): (),
        batch: &[Stretch],
        reader: &mut Reader,
        calls: &mut Self::Tally,
        _: &mut Vec<u8>,
    ) {
        reader.for_each_path(batch, |path, runs| {
            for call in path.branches().filter(|branch| branch.kind.is_call()) {
                if let Some(edge) = path.locate(call.from).zip(path.locate(call.to)) {
                    *calls.entry(edge).or_default() += runs;
                }
            }
        });
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, symfs] = &arguments[..] else {
        return Err("usage: call_graph CAPTURE SYMFS".into());
    };
    let capture = Opener::new().symfs(symfs).open(path)?;
    let finished = capture.decoder().run(&CallGraph, &mut std::io::sink())?;

    let mut edges = BTreeMap::<[String; 2], u64>::new();
    for ((from, to), runs) in finished.tallies.into_iter().flatten() {
        let names = [from, to].map(|it| it.function().unwrap_or("[unknown]").to_owned());
        *edges.entry(names).or_default() += runs;
    }
    println!("digraph {{");
    for ([caller, callee], runs) in edges {
        println!("  {caller:?} -> {callee:?} [label={runs}]");
    }
    println!("}}");
    Ok(())
}
