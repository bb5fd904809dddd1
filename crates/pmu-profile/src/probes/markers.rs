//! USDT markers, from the notes that
//! [sys/sdt.h](https://sourceware.org/systemtap/wiki/UserSpaceProbeImplementation) leaves in a program.

use std::collections::BTreeMap;

use object::LittleEndian;
use object::elf::FileHeader32;
use object::read::elf::NoteIterator;
use pmu_plan::ProbeSite;

use super::pattern::Pattern;
use super::program::Program;

/// The marker's `PROVIDER:NAME` and its site, from the text of its note.
fn parse(program: &Program, note: &[u8]) -> Option<(String, ProbeSite)> {
    let binary = &program.binary;
    let size = if binary.is_64_bit { 8 } else { 4 };
    let (numbers, texts) = note.split_at_checked(3 * size)?;
    let mut numbers = numbers
        .chunks(size)
        .map(|bytes| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)));
    let (address, base, semaphore) = (numbers.next()?, numbers.next()?, numbers.next()?);
    // A file that has been relocated since it was linked has moved this section, and not its notes.
    let shift = binary
        .section(".stapsdt.base")
        .map_or(0, |section| section.addresses.start.wrapping_sub(base));
    let mut site = program.site(address.wrapping_add(shift)).ok()?;
    if let ProbeSite::File { semaphore: own, .. } = &mut site {
        *own = binary.offset_of(semaphore.wrapping_add(shift)).filter(|_| semaphore != 0);
    }
    let mut texts = texts.split(|&byte| byte == 0).map(String::from_utf8_lossy);
    Some((format!("{}:{}", texts.next()?, texts.next()?), site))
}

/// The sites of each marker that `pattern` selects, which may leave out the provider.
pub(super) fn select(program: &Program, pattern: &str) -> BTreeMap<String, Vec<ProbeSite>> {
    let (mut markers, pattern) = (BTreeMap::<_, Vec<_>>::new(), Pattern::new(pattern));
    let notes = program.binary.contents(".note.stapsdt").unwrap_or_default();
    // Notes have the same layout in files of either width.
    let Ok(mut notes) = NoteIterator::<FileHeader32<LittleEndian>>::new(LittleEndian, 4, &notes)
    else {
        return markers;
    };
    while let Ok(Some(note)) = notes.next() {
        let Some((name, site)) = parse(program, note.desc()).filter(|_| note.name() == b"stapsdt")
        else {
            continue;
        };
        if [name.as_str(), name.rsplit(':').next().unwrap_or_default()]
            .iter()
            .any(|name| pattern.is(name) || pattern.covers(name))
        {
            markers.entry(name).or_default().push(site);
        }
    }
    markers
}
