//! Lining cells up in columns.

/// Pads cells to the widths of their columns: the first to the left, and the others to the right.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Columns(Vec<usize>);

impl Columns {
    /// Columns that are wide enough for every cell of `lines`.
    pub fn fitting(lines: impl IntoIterator<Item: AsRef<[String]>>) -> Self {
        let mut widths = Vec::new();
        for line in lines {
            let line = line.as_ref();
            widths.resize(widths.len().max(line.len()), 0);
            widths
                .iter_mut()
                .zip(line)
                .for_each(|(width, cell)| *width = cell.chars().count().max(*width));
        }
        Self(widths)
    }

    /// Each cell of `line`, padded.
    pub fn pad(&self, line: &[String]) -> Vec<String> {
        let pad = |(column, (cell, width)): (usize, (&String, &usize))| {
            let gap = " ".repeat(width.saturating_sub(cell.chars().count()));
            if column == 0 { format!("{cell}{gap}") } else { gap + cell }
        };
        line.iter().zip(&self.0).enumerate().map(pad).collect()
    }
}

/// Right-aligns what `write` appends, and returns the width that it took.
pub(crate) fn right(out: &mut String, width: usize, write: impl FnOnce(&mut String)) -> usize {
    const BLANK: &str = "                                                                ";
    let start = out.len();
    write(out);
    let written = out[start..].chars().count();
    out.insert_str(start, &BLANK[..width.saturating_sub(written).min(BLANK.len())]);
    written.max(width)
}

pub(crate) fn left(out: &mut String, text: &str, width: usize) {
    out.push_str(text);
    spaces(out, width.saturating_sub(text.chars().count()));
}

pub(crate) fn spaces(out: &mut String, count: usize) {
    out.extend(std::iter::repeat_n(' ', count));
}

/// Appends a line of `start` and then `text`, folded between words, with further lines under the first word.
pub(crate) fn fold(out: &mut String, start: &str, text: &str, width: usize) {
    out.push_str(start);
    let indent = start.chars().count();
    let mut column = indent;
    for word in text.split(' ') {
        if column > indent && column + 1 + word.len() > width {
            out.push('\n');
            spaces(out, indent);
            column = indent;
        }
        out.extend([" ", word]);
        column += 1 + word.len();
    }
    out.push('\n');
}
