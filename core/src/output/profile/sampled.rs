//! Where samples were taken, over any number of captures.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::image::Location;
use crate::output::calls::sampled::SampledChains;

/// Tells one build from another, whichever capture names it.
type Build = (String, Option<usize>);

/// The sum of the periods at each address.
type Periods = HashMap<(Build, u64), (Location, u64)>;

/// By event.
#[derive(Default)]
pub struct SampleCounts(BTreeMap<String, Periods>);

impl SampleCounts {
    pub fn add(&mut self, sampled: &SampledChains) {
        let places = sampled.chains.iter().map(|(chain, period)| (chain[0].clone(), *period));
        self.add_places(sampled.event.clone(), places);
    }

    pub fn merge(&mut self, other: Self) {
        other
            .0
            .into_iter()
            .for_each(|(event, places)| self.add_places(event, places.into_values()));
    }

    pub fn events(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn places(&self) -> impl Iterator<Item = &(Location, u64)> {
        self.0.values().flat_map(HashMap::values)
    }

    fn add_places(&mut self, event: String, places: impl Iterator<Item = (Location, u64)>) {
        let sums = self.0.entry(event).or_default();
        for (place, period) in places {
            // Captures share the images that they find. Without one, only a name can tell places apart.
            let key = match place.in_image() {
                Some((image, offset)) => {
                    ((place.file().into(), Some(std::ptr::from_ref(image).addr())), offset)
                }
                None => {
                    ((format!("{}\0{}", place.file(), place.function().unwrap_or("")), None), 0)
                }
            };
            let (_, sum) = sums.entry(key).or_insert((place, 0));
            *sum = sum.saturating_add(period);
        }
    }
}
