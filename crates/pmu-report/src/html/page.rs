//! The frame of a page, and its headings, tables and cards.
//!
//! A page is built as text from the top down. Every method escapes what it is given, so no caller
//! handles markup.

use super::Svg;
use crate::format::escape::html as escape;

/// Whatever a page came to hold, a browser would run no script and fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// One cell of a table.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    html: String,
    classes: String,
    shade: Option<f64>,
}

impl Cell {
    /// Words.
    pub fn text(text: &str) -> Self {
        Self { html: escape(text), ..Self::default() }
    }

    /// A name, in a fixed-width font.
    pub fn code(text: &str) -> Self {
        Self::text(text).class("code")
    }

    /// A number, aligned to the right.
    pub fn number(text: &str) -> Self {
        Self::text(text).class("number")
    }

    /// A drawing, at its own size.
    pub(crate) fn plot(svg: Svg) -> Self {
        Self { html: svg.finish(), ..Self::default() }.class("plot")
    }

    /// Adds a look: `good`, `bad`, `warn` or `soft`, or `rest` for the column that takes the slack.
    #[must_use]
    pub fn class(mut self, class: &'static str) -> Self {
        self.classes.extend([if self.classes.is_empty() { "" } else { " " }, class]);
        self
    }

    /// Gives it a background, whose strength is from 0 to 1.
    #[must_use]
    pub fn shaded(self, part: f64) -> Self {
        Self { shade: Some(part), ..self.class("shade") }
    }

    fn html(&self, tag: &str) -> String {
        let shade = self.shade.map(|part| format!(" style=\"--part:{part:.2}\""));
        let (classes, html) = (&self.classes, &self.html);
        format!("<{tag} class=\"{classes}\"{}>{html}</{tag}>", shade.unwrap_or_default())
    }
}

/// A chart with its caption.
#[derive(Debug)]
pub struct Card {
    /// What it shows.
    pub(crate) title: String,
    /// A few words beside that.
    pub(crate) detail: String,
    /// The chart. One of [`Card::WIDE`] takes a whole row, and two of [`Card::NARROW`] share one.
    pub(crate) svg: Svg,
}

impl Card {
    /// The width of a chart that shares its row.
    pub(crate) const NARROW: f64 = 540.0;
    /// The width of a chart that has a row to itself.
    pub(crate) const WIDE: f64 = 1120.0;
}

/// A page that is being written, from the top down.
#[derive(Debug)]
pub struct Page(String);

impl Page {
    /// Starts the page of `pmu-cli VERB` about `subject`.
    pub fn new(verb: &str, subject: &str) -> Self {
        let (verb, subject, style) = (escape(verb), escape(subject), include_str!("style.css"));
        Self(format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
             <meta name=\"viewport\" content=\"width=device-width\">\n\
             <link rel=\"icon\" href=\"data:,\">\n<title>{verb}: {subject}</title>\n\
             <style>\n{style}</style>\n<body>\n<p>pmu-cli {verb}</p>\n<h1>{subject}</h1>\n"
        ))
    }

    fn wrap(&mut self, open: &str, items: impl IntoIterator<Item = String>, close: &str) {
        let items: String = items.into_iter().collect();
        if !items.is_empty() {
            self.0.extend([open, &items, close, "\n"]);
        }
    }

    /// A row of labelled facts.
    pub fn facts(&mut self, facts: &[(&str, String)]) {
        let fact = |(label, text): &(&str, String)| {
            format!("<div><dt>{}</dt><dd>{}</dd></div>", escape(label), escape(text))
        };
        self.wrap("<dl>", facts.iter().map(fact), "</dl>");
    }

    /// A heading, and a sentence on how to read what follows.
    pub fn section(&mut self, heading: &str, guide: &str) {
        self.wrap("<h2>", [escape(heading)], "</h2>");
        self.wrap("<p>", [escape(guide)], "</p>");
    }

    /// Lines of text, each with a class as for [`Cell::class`].
    pub fn list(&mut self, lines: impl IntoIterator<Item = (&'static str, String)>) {
        let item =
            |(class, line): (_, String)| format!("<li class=\"{class}\">{}</li>", escape(&line));
        self.wrap("<ul>", lines.into_iter().map(item), "</ul>");
    }

    /// What each colour stands for, by its class.
    pub(crate) fn legend(&mut self, keys: impl IntoIterator<Item = (&'static str, String)>) {
        let key = |(class, text): (_, String)| {
            format!("<span><i class=\"{class}\"></i>{}</span>", escape(&text))
        };
        self.wrap("<div class=\"keys\">", keys.into_iter().map(key), "</div>");
    }

    /// A table, unless it has no rows.
    pub fn table(&mut self, headings: &[Cell], rows: impl IntoIterator<Item = Vec<Cell>>) {
        let line = |tag, cells: &[Cell]| {
            format!("<tr>{}</tr>\n", cells.iter().map(|cell| cell.html(tag)).collect::<String>())
        };
        let open = format!("<div class=\"sheet\"><table>\n{}", line("th", headings));
        self.wrap(&open, rows.into_iter().map(|cells| line("td", &cells)), "</table></div>");
    }

    /// A grid of charts.
    pub fn cards(&mut self, cards: impl IntoIterator<Item = Card>) {
        let figure = |Card { title, detail, svg }| {
            format!(
                "<figure{}><figcaption><b class=\"code\">{}</b><span>{}</span></figcaption>{}</figure>\n",
                if svg.width() > Card::NARROW { " class=\"wide\"" } else { "" },
                escape(&title),
                escape(&detail),
                svg.finish()
            )
        };
        self.wrap("<div class=\"cards\">\n", cards.into_iter().map(figure), "</div>");
    }

    /// The whole document.
    pub fn finish(self) -> String {
        self.0 + "</body>\n</html>\n"
    }
}
