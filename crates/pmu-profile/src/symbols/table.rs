//! The functions of a file or of the kernel, by address.

use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use object::{LittleEndian, pod};

use super::binary::Binary;

/// A longer name is cut off. This bounds the work for a table whose names have no ends.
const LONGEST_NAME: usize = 16 << 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Symbol {
    pub(crate) address: u64,
    pub(crate) end: u64,
    /// Where its name starts in the table's text.
    name: usize,
    /// Of several names for one address, the lowest is shown.
    rank: u8,
    has_size: bool,
    /// It is not the function, but the code that chooses one when the program is loaded.
    pub(crate) is_indirect: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Table {
    /// Names, each ended by a NUL.
    text: Vec<u8>,
    /// By address, with every name of each.
    pub(crate) symbols: Vec<Symbol>,
    /// The names that the file takes from others.
    imports: Vec<usize>,
}

impl Table {
    /// The symbols of a file and its debug file together.
    pub(crate) fn of<'b>(binaries: impl IntoIterator<Item = &'b Binary>) -> Self {
        let mut table = Self::default();
        for binary in binaries {
            for (symbols, names) in [(".symtab", ".strtab"), (".dynsym", ".dynstr")] {
                let Some((symbols, names)) = binary.contents(symbols).zip(binary.contents(names))
                else {
                    continue;
                };
                match binary.is_64_bit {
                    true => table.add::<Sym64<LittleEndian>>(binary, &symbols, names),
                    false => table.add::<Sym32<LittleEndian>>(binary, &symbols, names),
                }
            }
            for stubs in binary.sections.iter().filter(|section| section.name.starts_with(".plt")) {
                table.push(b"[plt]", stubs.addresses.start, Some(stubs.addresses.end));
            }
        }
        table.sorted()
    }

    fn add<S: Sym<Endian = LittleEndian>>(
        &mut self,
        binary: &Binary,
        entries: &[u8],
        names: Vec<u8>,
    ) {
        let (first, known) = (self.text.len(), names.len());
        if first == 0 {
            self.text = names
        } else {
            self.text.extend(names)
        }
        self.text.push(0);
        for entry in pod::slice_from_all_bytes::<S>(entries).unwrap_or_default() {
            let name = entry.st_name(LittleEndian) as usize;
            if name == 0 || name >= known {
                continue;
            }
            let (name, kind) = (first + name, entry.st_type());
            let section = binary.sections.get(usize::from(entry.st_shndx(LittleEndian).0));
            let is_function = kind == elf::STT_FUNC || kind == elf::STT_GNU_IFUNC;
            // Assemblers leave labels such as `$x` and `.L1`.
            let is_label = kind == elf::STT_NOTYPE && !b"$.".contains(&self.text[name]);
            match section {
                _ if entry.is_undefined(LittleEndian) => self.imports.push(name),
                Some(section) if is_function || is_label && section.is_code => {
                    let (address, size): (u64, u64) =
                        (entry.st_value(LittleEndian).into(), entry.st_size(LittleEndian).into());
                    let underscores =
                        self.text[name..].iter().take(3).take_while(|&&byte| byte == b'_').count();
                    self.symbols.push(Symbol {
                        address,
                        end: if size > 0 {
                            address.saturating_add(size)
                        } else {
                            section.addresses.end
                        },
                        name,
                        rank: 8 * u8::from(size == 0)
                            + 4 * u8::from(entry.st_bind() == elf::STB_LOCAL)
                            + underscores as u8,
                        has_size: size > 0,
                        is_indirect: kind == elf::STT_GNU_IFUNC,
                    });
                }
                _ => {}
            }
        }
    }

    /// Adds a symbol. One without an `end` reaches to the next.
    pub(crate) fn push(&mut self, name: &[u8], address: u64, end: Option<u64>) {
        let rank = name.iter().take(3).take_while(|&&byte| byte == b'_').count() as u8;
        let (has_size, end) = (end.is_some(), end.unwrap_or(u64::MAX));
        self.symbols.push(Symbol {
            address,
            end,
            name: self.text.len(),
            rank,
            has_size,
            is_indirect: false,
        });
        self.text.extend(name.iter().chain(&[0]));
    }

    pub(crate) fn sorted(mut self) -> Self {
        self.symbols.sort_by_key(|symbol| (symbol.address, symbol.rank));
        // A label inside a function would cut that in two.
        let (mut start, mut end) = (0, 0);
        self.symbols.retain(|symbol| {
            if symbol.has_size {
                (start, end) = (symbol.address, symbol.end);
            }
            symbol.address == start || symbol.address >= end
        });
        let (mut next, mut same) = (u64::MAX, u64::MAX);
        for symbol in self.symbols.iter_mut().rev() {
            if symbol.address != same {
                next = std::mem::replace(&mut same, symbol.address);
            }
            symbol.end = if symbol.has_size { symbol.end } else { symbol.end.min(next) };
        }
        self
    }

    /// The function that has `address`.
    pub(crate) fn at(&self, address: u64) -> Option<&Symbol> {
        let before =
            &self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)];
        let start = before.last()?.address;
        Some(&before[before.partition_point(|symbol| symbol.address < start)])
            .filter(|symbol| address < symbol.end)
    }

    /// The name at a position in the text, without a version such as `@GLIBC_2.2.5`.
    fn text_at(&self, start: usize) -> &[u8] {
        let rest = &self.text[start..self.text.len().min(start + LONGEST_NAME)];
        rest.split(|&byte| byte == 0 || byte == b'@').next().unwrap_or_default()
    }

    pub(crate) fn name(&self, symbol: &Symbol) -> &[u8] {
        self.text_at(symbol.name)
    }

    pub(crate) fn imports(&self) -> impl Iterator<Item = &[u8]> {
        self.imports.iter().map(|&name| self.text_at(name))
    }
}
