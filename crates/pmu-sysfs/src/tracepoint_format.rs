//! What a tracepoint records.

use crate::error::Result;
use crate::{Tracefs, Tracepoint};

impl Tracefs {
    /// A tracepoint's `format` file, which names the fields that a filter can test.
    pub fn format(&self, Tracepoint { system, event }: &Tracepoint) -> Result<String> {
        self.0.text(&format!("./{system}/{event}/format"))
    }
}
