//! Looking at an interval before it ends.

use super::{Counters, Window};
use crate::Readings;

impl Counters<'_> {
    /// Reads every counter, and returns what was counted since the last [`read`](Self::read). The
    /// interval goes on, so the next `read` returns the same as if this had not been called.
    pub fn peek(&mut self) -> &Readings {
        self.times.tick();
        self.times.sample(self.machine, true);
        self.read_wanted();
        self.sum(Window::Open)
    }
}
