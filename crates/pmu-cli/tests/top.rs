//! `pmu-cli top`, in tmux and off a terminal.

mod common;

use std::process::Command;

use common::{Need, PMU_CLI, isolated, lacks, shell, wait_until};

/// A shell in a terminal of its own, with a busy process that has a name of its own.
struct Terminal {
    folder: tempfile::TempDir,
    busy: String,
}

impl Terminal {
    fn open(user: &str) -> Option<Self> {
        if Command::new("tmux").arg("-V").output().is_err() {
            test_support::skip("PMU_REQUIRE_PRIVILEGES", "it needs tmux");
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        let busy = format!("busy{}", &folder.path().file_name().unwrap().to_str().unwrap()[4..]);
        shell(&format!(
            "cd {}; chmod 777 .; cp {PMU_CLI} pmu-cli; cp $(type -P yes) {busy}",
            folder.path().display()
        ));
        let terminal = Self { folder, busy };
        let shell = format!("{user} bash --norc");
        terminal.tmux(&[
            "new",
            "-d",
            "-x",
            "150",
            "-y",
            "40",
            "-c",
            terminal.folder.path().to_str().unwrap(),
            &shell,
        ]);
        terminal.keys(&[
            &format!(
                "nice ./{} >/dev/null & before=$(stty -g); clear; echo ready $?",
                terminal.busy
            ),
            "Enter",
        ]);
        terminal.shows("ready 0");
        Some(terminal)
    }

    fn tmux(&self, words: &[&str]) -> String {
        let mut tmux = isolated("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.folder.path().join("socket"))
            .env("SHELL", "/bin/sh");
        String::from_utf8_lossy(&tmux.args(words).output().unwrap().stdout).into_owned()
    }

    fn keys(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat());
    }

    fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        wait_until(|| self.screen().contains(text));
    }

    fn start(&self, flags: &str) {
        self.keys(&[
            &format!("clear; sh -c 'echo $$ >pid; exec ./pmu-cli top -I 50 {flags}'"),
            "Enter",
        ]);
        self.shows(&self.busy);
    }

    /// Waits until the shell has its terminal back as it was, and `top` has left this status.
    #[track_caller]
    fn is_restored(&self, status: u8) {
        wait_until(|| self.tmux(&["display", "-p", "#{alternate_on} #{cursor_flag}"]) == "0 1\n");
        self.keys(&["echo status $? $([ $before = $(stty -g) ] && echo same)", "Enter"]);
        self.shows(&format!("status {status} same"));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen());
        }
        // A shell that is hung up on may leave its jobs running.
        shell(&format!("pkill -KILL -s {}", self.tmux(&["display", "-p", "#{pane_pid}"])));
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn keys_change_the_view_the_columns_and_the_rows() {
    let Some(terminal) = (!lacks(Need::Cpus)).then(|| Terminal::open("")).flatten() else { return };
    terminal.start("--bundle os");
    for (key, text) in [
        ("t", "top  threads, os"),
        ("c", "CPU0"),
        ("Tab", "top  processes"),
        ("?", "Filter by name"),
        ("x", "cs_per_second"),
        ("e", "context-switches"),
        ("e", "? help"),
        ("n", "top  names"),
    ] {
        terminal.keys(&[key]);
        terminal.shows(text);
    }
    terminal.keys(&["/", &terminal.busy.to_uppercase(), "Enter"]);
    wait_until(|| {
        terminal
            .screen()
            .lines()
            .skip(8)
            .filter(|line| !line.is_empty() && !line.starts_with("note"))
            .count()
            == 2
    });
    terminal.keys(&["Escape"]);
    terminal.shows("? help");

    terminal.keys(&["Space"]);
    terminal.shows("PAUSED");
    let row_of_busy = || terminal.screen().lines().position(|line| line.contains(&terminal.busy));
    let paused = terminal.screen();
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(terminal.screen(), paused);
    terminal.keys(&["Space", ">"]);
    // It switches less for each second of its CPU time than `top`, which only wakes to draw.
    let row_of_top = || terminal.screen().lines().position(|line| line.starts_with("pmu-cli  "));
    wait_until(|| row_of_top().is_some_and(|top| row_of_busy().is_none_or(|busy| busy > top)));

    terminal.keys(&["b"]);
    wait_until(|| {
        terminal
            .screen()
            .lines()
            .next()
            .is_some_and(|title| title.contains("names, ") && !title.contains("os,"))
    });
    terminal.keys(&["q"]);
    terminal.is_restored(0);
}

#[test]
fn it_survives_any_size_and_restores_the_terminal_however_it_ends() {
    let Some(terminal) = (!lacks(Need::Counting)).then(|| Terminal::open("")).flatten() else {
        return;
    };
    terminal.start("");
    for [columns, lines] in
        [["1", "1"], ["3", "40"], ["150", "2"], ["24", "7"], ["60", "5"], ["150", "40"]]
    {
        terminal.tmux(&["resize-window", "-x", columns, "-y", lines]);
        terminal.keys(&[">", "PageDown", "?", "?", "Home"]);
    }
    terminal.keys(&["/", &terminal.busy, "Enter"]);
    terminal.shows("(Esc drops it)");
    terminal.keys(&["C-z"]);
    terminal.is_restored(128 + libc::SIGSTOP as u8);
    terminal.keys(&["fg", "Enter"]);
    terminal.shows("(Esc drops it)");
    terminal.keys(&["C-c"]);
    terminal.is_restored(0);
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGQUIT] {
        terminal.start("");
        shell(&format!("kill -{signal} $(cat {}/pid)", terminal.folder.path().display()));
        terminal.is_restored(128 + signal as u8);
    }
}

#[test]
fn without_the_right_to_count_cpus_it_shows_the_users_own_processes() {
    let is_restricted = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")
        .is_ok_and(|level| ["1", "2"].contains(&level.trim()));
    if !is_restricted {
        return test_support::skip(
            "PMU_REQUIRE_PARANOID",
            "it needs a perf_event_paranoid of 1 or 2",
        );
    }
    let Some(terminal) = (!lacks(Need::Root))
        .then(|| Terminal::open("setpriv --reuid 65533 --regid 65533 --clear-groups"))
        .flatten()
    else {
        return;
    };
    terminal.keys(&[
        "mkfifo go; cp $(type -P yes) later; (: <go; exec nice ./later >/dev/null) &",
        "Enter",
    ]);
    terminal.start("");
    terminal.shows("only your own processes are shown; for the rest, run as root");
    shell(&format!(": >{}/go", terminal.folder.path().display()));
    terminal.shows(" later ");
    terminal.keys(&["c"]);
    terminal.shows("which forbids counting whole CPUs");
    assert!(terminal.screen().contains("top  processes"));
}

#[test]
fn off_a_terminal_it_prints_a_table_for_each_interval() {
    if lacks(Need::Counting) {
        return;
    }
    let ran = shell(
        "ln -s $(type -P yes) y$$; ./y$$ >/dev/null & until pidof y$$ >/dev/null; do :; done; pmu-cli top -n 3 -I 200 --view name --name Y$$ -e task-clock; kill $!",
    );
    let first_words = |line: &str| {
        line.split_whitespace()
            .nth(1)
            .map(|word| word.trim_end_matches(char::is_numeric).to_owned())
    };
    let words: Vec<_> = ran.stdout.lines().filter_map(first_words).collect();
    assert_eq!(words.join(" "), ["time msec y total"; 3].join(" "), "{}{}", ran.stdout, ran.stderr);
    assert_eq!(shell("pmu-cli top -I 10 | true; exit ${PIPESTATUS[0]}").status, 141);
}
