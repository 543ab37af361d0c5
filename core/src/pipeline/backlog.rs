//! What one source has waiting in the merge. Its order is kept whatever its timestamps say.

use std::collections::VecDeque;

/// A queue whose items have times that never go back.
pub struct Backlog<T> {
    items: VecDeque<T>,
    /// Each time, with the number of items that have it.
    times: VecDeque<(u64, usize)>,
    /// The time of the last item that left or, until one has, of the first that came.
    earliest: Option<u64>,
}

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { items: VecDeque::new(), times: VecDeque::new(), earliest: None }
    }
}

impl<T> Backlog<T> {
    /// The time of the next item.
    pub fn front(&self) -> Option<u64> {
        self.times.front().map(|&(time, _)| time)
    }

    /// The time of the newest item, even if it has left.
    pub fn latest(&self) -> u64 {
        self.times.back().map_or(self.earliest.unwrap_or(0), |&(time, _)| time)
    }

    /// If time goes back, a timestamp was corrupt. A `time` that fits what came earlier overrules
    /// the later ones, which would otherwise hold the source up for ever.
    pub fn push(&mut self, time: u64, item: T) {
        let time = if time < *self.earliest.get_or_insert(time) { self.latest() } else { time };
        let mut count = 1;
        while let Some(&(_, overruled)) = self.times.back().filter(|later| later.0 >= time) {
            count += overruled;
            self.times.pop_back();
        }
        self.times.push_back((time, count));
        self.items.push_back(item);
    }

    pub fn pop(&mut self) -> Option<T> {
        let (time, count) = self.times.front_mut()?;
        (self.earliest, *count) = (Some(*time), *count - 1);
        if *count == 0 {
            self.times.pop_front();
        }
        self.items.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(times: &[u64]) -> Vec<u64> {
        let mut backlog = Backlog::default();
        times.iter().enumerate().for_each(|(index, &time)| backlog.push(time, index));
        let next = |index| {
            let time = backlog.front().unwrap();
            assert_eq!(backlog.pop(), Some(index));
            time
        };
        (0..times.len()).map(next).collect()
    }

    #[test]
    fn a_time_that_is_out_of_line_takes_its_neighbours() {
        assert_eq!(settled(&[10, 20, 20, 30]), [10, 20, 20, 30]);
        assert_eq!(settled(&[10, 900, 901, 20, 30]), [10, 20, 20, 20, 30]);
        assert_eq!(settled(&[10, 20, 1, 2, 30]), [10, 20, 20, 20, 30]);
    }
}
