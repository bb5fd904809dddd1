//! Self-contained pages: inline SVG, no script, and nothing fetched.
//!
//! [`StatPage`] is the page of a measurement. [`Page`] and [`Cell`] are what it is made with, for
//! other reports in the same style. They escape all the text that they are given.
//!
//! ```
//! use pmu_report::html::{Cell, Page};
//!
//! let mut page = Page::new("example", "a <b>");
//! page.table(&[Cell::text("name")], [vec![Cell::code("x & y")]]);
//! assert!(page.finish().contains("x &amp; y"));
//! ```

mod comparison;
mod page;
mod stat;
mod svg;

pub use page::{Card, Cell, Page};
pub use stat::StatPage;
use svg::{Scale, Svg};
