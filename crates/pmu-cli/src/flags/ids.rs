//! The processes and threads of `-p` and `-t`, as people type them and as `pidof` and `pgrep` print them.

use std::ffi::OsString;
use std::path::Path;

use clap::ArgMatches;
use pmu_sysfs::Machine;

/// The kernel keeps this many bytes of a task's name.
const NAME_BYTES: usize = 15;

#[derive(Clone)]
pub(crate) struct Ids(pub(crate) Vec<u32>);

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

fn id(word: &str) -> Result<u32, String> {
    match word.parse::<i32>() {
        Ok(id @ 1..) => Ok(id.cast_unsigned()),
        _ => Err(format!("'{word}' is not the id of a process or thread")),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter == ',' || letter.is_whitespace())
        .filter(|word| !word.is_empty())
}

fn not_empty(mut ids: Vec<u32>) -> Result<Ids, String> {
    let mut seen = std::collections::HashSet::new();
    ids.retain(|&id| seen.insert(id));
    if ids.is_empty() { Err("the list is empty".to_owned()) } else { Ok(Ids(ids)) }
}

pub(crate) fn threads(text: &str) -> Result<Ids, String> {
    not_empty(words(text).map(id).collect::<Result<_, _>>()?)
}

pub(crate) fn processes(text: &str) -> Result<Ids, String> {
    let mut ids = Vec::new();
    for line in text.lines().map(str::trim) {
        let has_name = !words(line).all(is_number);
        match line.split_once(' ') {
            // `pgrep -l` and `pgrep -a` print a name or a command after each id.
            Some((first, rest))
                if is_number(first) && !rest.starts_with(|next: char| next.is_ascii_digit()) =>
            {
                ids.push(id(first)?)
            }
            // A name may have blanks in it.
            Some(_) if has_name && called(line).is_ok() => ids.extend(called(line)?),
            _ => {
                for word in words(line) {
                    ids.extend(if is_number(word) { vec![id(word)?] } else { called(word)? });
                }
            }
        }
    }
    not_empty(ids)
}

/// The other processes that have this name, or whose name was cut from it and run a program of it.
fn called(name: &str) -> Result<Vec<u32>, String> {
    let machine = Machine::host();
    let runs_it = |pid: u32| {
        let line = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line)
            .split('\0')
            .take(2)
            .any(|word| Path::new(word).ends_with(name))
    };
    let is_it = |&pid: &u32| {
        let Some(own) = machine.thread_name(pid) else { return false };
        let matches =
            own == name || own.len() == NAME_BYTES && name.starts_with(&own) && runs_it(pid);
        matches && pid != std::process::id() && machine.is_process_alive(pid)
    };
    let pids: Vec<_> =
        machine.processes().map_err(|error| error.to_string())?.into_iter().filter(is_it).collect();
    if pids.is_empty() {
        Err(format!("'{name}' is not the id or the name of a process"))
    } else {
        Ok(pids)
    }
}

/// Makes one list of `-p 12 34`, which is what `-p $(pidof nginx)` becomes, and says whether there was one.
/// `matches` has taken the second id for the start of a command.
pub(crate) fn join_ids(arguments: &mut Vec<OsString>, matches: &ArgMatches) -> bool {
    let Some(command) = matches.try_get_raw("command").ok().flatten() else { return false };
    let start = arguments.len().saturating_sub(command.len());
    let count = command.take_while(|word| word.to_str().is_some_and(is_number)).count();
    let is_flag =
        |flag: &OsString| ["-p", "--pid", "-t", "--tid"].iter().any(|known| flag == known);
    if count == 0 || start < 2 || !is_flag(&arguments[start - 2]) {
        return false;
    }
    for id in arguments.drain(start..start + count).collect::<Vec<_>>() {
        arguments[start - 1].extend([",".as_ref(), id.as_os_str()]);
    }
    true
}
