//! Jumps and returns that leave frames behind: `longjmp`, C++ exceptions and coroutines.

use super::{Frame, Log, MAX_DEPTH, MAX_PARKED, Role, Stack, Target};

impl Stack {
    /// The flow goes to the middle of a function: by `longjmp`, an exception or a coroutine switch.
    #[cold]
    pub(super) fn land(&mut self, Target { address, place }: Target, log: &mut Log) {
        let (frames, address) = (&self.frames, Some(address));
        let callers = &frames[..frames.len().saturating_sub(1)];
        let above = |index| index + 1;
        let certain = frames.iter().rposition(|it| it.return_to == address);
        let certain =
            certain.or_else(|| callers.iter().rposition(|it| it.landing == address).map(above));
        let stays = frames.last().is_some_and(|it| it.place.body == place.body);
        let likely = callers.iter().rposition(|it| it.place.body == place.body);
        let likely = likely.filter(|_| place.is_bounded && !stays).map(above);
        let parked = self.parked.iter().rev().find_map(|frames| {
            let index = frames.iter().rposition(|it| it.return_to == address)?;
            Some(&frames[..index]).filter(|frames| !frames.is_empty())
        });
        let is_unwinding = !stays && frames.last().is_some_and(|it| it.role == Role::Unwinder);
        let is_whole = frames.first().is_some_and(|it| it.place.is_program_entry);
        match (certain.or(likely), parked) {
            (Some(depth), _) if is_unwinding => self.abandon(depth, log),
            (_, Some(frames)) if certain.is_none() => self.unpark(frames.to_vec(), log),
            (Some(depth), _) => self.park(depth, log),
            (None, _) if is_unwinding && !is_whole => {
                self.abandon(0, log);
                self.surface(place, log);
            }
            (None, _) => {}
        }
        self.run_in(place, log);
    }

    /// Leaves all but `depth` frames, and remembers them.
    fn park(&mut self, depth: usize, log: &mut Log) {
        let left = &self.frames[depth..];
        if (2..=MAX_PARKED).contains(&left.len()) {
            let path = |frames| <[Frame]>::iter(frames).skip(1).map(|it| it.return_to);
            let known = self.parked.iter().position(|it| path(it).eq(path(left)));
            if let Some(index) = known.or((self.parked.len() == MAX_PARKED).then_some(0)) {
                self.parked.remove(index);
            }
            self.parked.push(left.to_vec());
        }
        self.abandon(depth, log);
    }

    /// A coroutine takes the place of the function that switched to it, or of the coroutine that it
    /// was mistaken for while they shared their innermost frames.
    fn unpark(&mut self, mut frames: Vec<Frame>, log: &mut Log) {
        let replaced = self.frames.last().map_or(0, |top| top.unparked.max(1));
        let depth = self.frames.len() - replaced;
        frames[0].return_to = self.frames.get(depth).and_then(|it| it.return_to);
        self.unwind(depth, log);
        for (unparked, frame) in (1..).zip(frames).take(MAX_DEPTH - depth) {
            self.push(Frame { unparked, ..frame }, log);
        }
    }
}
