//! Fetching the tables from a git repository of Linux.
//!
//! This is the only code that uses the network, and it does so by running `git`. It fetches one
//! commit without its files, and then the files of the tables' folder alone, into a temporary
//! folder that is removed however the download ends.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fmt, fs, io, thread};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::program::find_programs;
use crate::{Error, Tree};

const TABLES: &str = "tools/perf/pmu-events/arch";
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// What would point git at another repository, as in a hook.
const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_SHALLOW_FILE",
];

/// A revision of a git repository. It displays as `URL#REF`, without a user's name or password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    url: String,
    reference: Option<String>,
}

impl Repository {
    /// The mirror of Linux that is used when no URL is given.
    const LINUX: &str = "https://github.com/torvalds/linux.git";

    /// Reads `URL#REF`, where REF is a branch, a tag or a commit's full id. Either part may be
    /// absent: the defaults are Linux's mirror on GitHub and the repository's `HEAD`.
    pub fn new(text: &str) -> Self {
        let (url, reference) = text.rsplit_once('#').unwrap_or((text, ""));
        Self {
            url: if url.is_empty() { Self::LINUX } else { url }.to_owned(),
            reference: (!reference.is_empty()).then(|| reference.to_owned()),
        }
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.url.split_once("://") {
            Some((scheme, rest)) => {
                let authority = rest.split('/').next().unwrap_or(rest);
                let host = authority.rfind('@').map_or(0, |at| at + 1);
                write!(f, "{scheme}://{}", &rest[host..])?;
            }
            None => f.write_str(&self.url)?,
        }
        self.reference.iter().try_for_each(|reference| write!(f, "#{reference}"))
    }
}

/// An installed `git`. Its messages go to this process's standard error.
#[derive(Clone, Debug)]
pub struct Git {
    program: PathBuf,
}

impl Git {
    /// The first `git` on `search_path`, which is spelled as `PATH` is.
    pub fn find(search_path: &OsStr) -> Option<Self> {
        let program = find_programs("git", search_path).into_iter().next()?;
        Some(Self { program })
    }

    /// Fetches and reads the tables of `repository`. `is_cancelled` is asked often while git runs.
    ///
    /// git gets a process group of its own and asks for no password. So a program that may be
    /// interrupted should hold its signals back, and report them through `is_cancelled`.
    ///
    /// # Errors
    ///
    /// If git fails or is cancelled, or as for [`Tree::open`].
    pub fn download(
        &self,
        repository: &Repository,
        shows_progress: bool,
        is_cancelled: &mut dyn FnMut() -> bool,
    ) -> Result<Tree, Error> {
        let name = repository.to_string();
        let folder = tempfile::Builder::new().prefix("pmu-tables-").tempdir();
        let folder = folder.map_err(Error::io(env::temp_dir()))?;
        let mut run = |arguments: &[&str]| self.run(folder.path(), arguments, &name, is_cancelled);
        let verbosity = if shows_progress { "--progress" } else { "--quiet" };
        let reference = repository.reference.as_deref().unwrap_or("HEAD");
        // git runs in the temporary folder, where a relative path would lead nowhere.
        let local = fs::canonicalize(&repository.url).ok();
        let url = local.as_deref().and_then(Path::to_str).unwrap_or(&repository.url);

        run(&["init", "--quiet", "--template="])?;
        run(&["remote", "add", "--", "origin", url])?;
        let info = folder.path().join(".git/info");
        fs::create_dir_all(&info)
            .and_then(|()| fs::write(info.join("sparse-checkout"), format!("/{TABLES}/\n")))
            .map_err(Error::io(&info))?;
        let fetch = ["fetch", verbosity, "--depth=1", "--filter=blob:none", "--no-tags"];
        run(&[&fetch[..], &["--", "origin", reference]].concat())?;
        run(&["checkout", "--quiet", verbosity, "--detach", "FETCH_HEAD"])?;

        let tables = folder.path().join(TABLES);
        if !tables.is_dir() {
            return Err(Error::NoTables(name));
        }
        let root = folder.path().canonicalize().map_err(Error::io(folder.path()))?;
        if let Some(link) = escaping_link(&root).map_err(Error::io(&root))? {
            let cause = format!("the link {} leads out of the tables' folder", link.display());
            return Err(Error::program(name, cause));
        }
        match Tree::open(&tables, &mut |_| {}) {
            Err(Error::NoTables(_)) => Err(Error::NoTables(name)),
            tree => Ok(tree?.named(name)),
        }
    }

    fn run(
        &self,
        folder: &Path,
        arguments: &[&str],
        name: &str,
        is_cancelled: &mut dyn FnMut() -> bool,
    ) -> Result<(), Error> {
        let mut command = Command::new(&self.program);
        // Nothing may go on working in the folder after git ends.
        let settings = [
            "core.sparseCheckout=true",
            "core.sparseCheckoutCone=false",
            "core.hooksPath=/dev/null",
            "core.fsmonitor=",
            "gc.auto=0",
            "maintenance.auto=false",
        ];
        command.args(settings.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        command.current_dir(folder).env("GIT_TERMINAL_PROMPT", "0").process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null());
        let mut child = command.spawn().map_err(Error::io(&self.program))?;
        loop {
            if is_cancelled() {
                // Its helpers hold the connection and write to the folder, so they end too.
                let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
                let _ = child.wait();
                return Err(Error::Cancelled);
            }
            match child.try_wait().map_err(Error::io(&self.program))? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => {
                    let step = arguments.first().unwrap_or(&"");
                    return Err(Error::program(name, format_args!("git {step} failed ({status})")));
                }
                None => thread::sleep(POLL_INTERVAL),
            }
        }
    }
}

/// A link in the checkout at `root` that leads out of the tables. Linux's tables have links to each
/// other, but a repository must not be able to name this machine's files.
fn escaping_link(root: &Path) -> io::Result<Option<PathBuf>> {
    let tables = root.join(TABLES);
    if tables.canonicalize()? != tables {
        return Ok(Some(TABLES.into()));
    }
    let mut pending = vec![tables.clone()];
    while let Some(folder) = pending.pop() {
        for child in fs::read_dir(folder)? {
            let child = child?;
            let kind = child.file_type()?;
            let path = child.path();
            if kind.is_dir() {
                pending.push(path);
            } else if kind.is_symlink()
                && !path.canonicalize().is_ok_and(|to| to.starts_with(&tables))
            {
                return Ok(Some(path.strip_prefix(root).unwrap_or(&path).to_owned()));
            }
        }
    }
    Ok(None)
}

#[test]
fn a_repository_is_shown_without_its_password() {
    let shown = |text| Repository::new(text).to_string();
    assert_eq!(shown("https://me:secret@example.org/a@b#v1"), "https://example.org/a@b#v1");
    assert_eq!(shown("#v7.3"), format!("{}#v7.3", Repository::LINUX));
}
