//! Looking at an interval before it ends.

use super::{Counters, Window, read_group};
use crate::Readings;

impl Counters<'_> {
    /// Reads every counter, and returns what was counted since the last [`read`](Self::read). The
    /// interval goes on, so the next `read` returns the same as if this had not been called.
    pub fn peek(&mut self) -> &Readings {
        self.times.tick();
        self.times.sample(self.machine);
        self.for_each_group(|kernel, group, members, words| {
            if members.iter().any(|member| member.is_wanted) {
                read_group(kernel, members, group.read_as_group, words);
            }
        });
        self.sum(Window::Open)
    }
}
