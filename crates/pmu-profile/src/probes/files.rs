//! Finding the program or library that a probe names.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use object::Architecture;
use pmu_counters::Environment;
use pmu_sysfs::Machine;

use super::ProbeError;
use crate::symbols::binary::Binary;
use crate::symbols::root::open_regular;

const NATIVE: Architecture =
    if cfg!(target_arch = "x86_64") { Architecture::X86_64 } else { Architecture::Aarch64 };

/// What is being measured, which names are first looked for in.
#[derive(Clone, Debug, Default)]
pub(super) struct Files {
    pub(super) commands: Vec<PathBuf>,
    pub(super) processes: Vec<u32>,
}

fn on_path(name: &Path) -> Option<PathBuf> {
    if name.components().count() > 1 {
        return Some(name.to_owned());
    }
    let is_program = |path: &PathBuf| {
        path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
    };
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name)).find(is_program)
}

/// Whether `name` is short for the name of `file`, as `c` and `libc` are for `libc.so.6`.
fn is_short_for(name: &str, file: &Path) -> bool {
    let file = file.file_name().unwrap_or_default().to_string_lossy();
    let rest = file.strip_prefix(name).or_else(|| file.strip_prefix("lib")?.strip_prefix(name));
    let has_version = |rest: &str| {
        rest.strip_prefix(['-', '.'])
            .is_some_and(|rest| rest.starts_with(|digit: char| digit.is_ascii_digit()))
    };
    file == name
        || file.contains(".so")
            && rest.is_some_and(|rest| rest.starts_with(".so") || has_version(rest))
}

fn entries(folder: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// The folders that [ld.so(8)](https://man7.org/linux/man-pages/man8/ld.so.8.html) searches, in order.
fn library_folders() -> Vec<PathBuf> {
    let own = env::var_os("LD_LIBRARY_PATH").filter(|_| !Environment::is_privileged());
    let mut folders: Vec<_> = own.iter().flat_map(env::split_paths).collect();
    for list in entries("/etc/ld.so.conf.d".as_ref())
        .iter()
        .filter_map(|path| fs::read_to_string(path).ok())
    {
        folders.extend(
            list.lines().map(str::trim).filter(|line| line.starts_with('/')).map(PathBuf::from),
        );
    }
    folders.extend(["/lib64", "/usr/lib64", "/lib", "/usr/lib"].map(PathBuf::from));
    folders
}

fn only_one(name: &str, found: BTreeSet<PathBuf>) -> Option<Result<PathBuf, ProbeError>> {
    let candidates = found.iter().map(|path| path.display().to_string()).collect();
    match found.len() {
        0 | 1 => found.into_iter().next().map(Ok),
        _ => Some(Err(ProbeError::Ambiguous { name: name.to_owned(), candidates })),
    }
}

impl Files {
    /// The programs that are being measured, in which to look for `function`.
    pub(super) fn programs(&self, function: &str) -> Result<Vec<PathBuf>, ProbeError> {
        let mut programs: Vec<_> =
            self.processes.iter().map(|pid| PathBuf::from(format!("/proc/{pid}/exe"))).collect();
        for command in &self.commands {
            programs.push(
                on_path(command)
                    .ok_or_else(|| ProbeError::NoFile(command.display().to_string()))?,
            );
        }
        // The kernel takes a probe on one file only once.
        let mut seen = BTreeSet::new();
        let identity = |file: fs::Metadata| (file.dev(), file.ino());
        programs.retain(|path| fs::metadata(path).map_or(true, |file| seen.insert(identity(file))));
        Some(programs)
            .filter(|all| !all.is_empty())
            .ok_or_else(|| ProbeError::NoProgram(function.to_owned()))
    }

    /// The file that a path or a short name stands for.
    pub(super) fn find(&self, name: &str) -> Result<PathBuf, ProbeError> {
        if name.contains('/') {
            return Ok(name.into());
        }
        let loaded = |&pid: &u32| {
            let mappings = Machine::host()
                .mappings(pid)
                .into_iter()
                .filter(|mapping| is_short_for(name, &mapping.path));
            only_one(
                name,
                mappings
                    .map(|mapping| format!("/proc/{pid}/root{}", mapping.path.display()).into())
                    .collect(),
            )
        };
        let is_native = |path: &PathBuf| {
            open_regular(path)
                .and_then(Binary::read)
                .is_ok_and(|binary| binary.architecture == NATIVE)
        };
        let in_folder = |folder: &PathBuf| {
            let named = entries(folder).into_iter().filter(|path| is_short_for(name, path));
            only_one(
                name,
                named.filter_map(|path| fs::canonicalize(path).ok()).filter(is_native).collect(),
            )
        };
        let command =
            self.commands.iter().find(|command| command.file_name().is_some_and(|own| own == name));
        (self.processes.iter().find_map(loaded))
            .or_else(|| on_path(command.map_or(name.as_ref(), PathBuf::as_path)).map(Ok))
            .or_else(|| library_folders().iter().find_map(in_folder))
            .or_else(|| Path::new(name).is_file().then(|| Ok(name.into())))
            .unwrap_or_else(|| Err(ProbeError::NoFile(name.to_owned())))
    }
}

#[test]
fn a_library_goes_by_several_names() {
    let selects = |name, file: &str| is_short_for(name, file.as_ref());
    assert!(
        ["c", "libc", "libc.so", "libc.so.6"].iter().all(|name| selects(name, "/lib/libc.so.6"))
    );
    assert!(selects("libc", "libc-2.31.so") && selects("stdc++", "libstdc++.so.6.0.30"));
    assert!(
        !["libc.a", "libcrypt.so.1", "libc-client.so"].iter().any(|file| selects("libc", file))
    );
}
