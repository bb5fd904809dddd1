//! Completions, manual pages and `encode`.

mod common;

use common::shell;

#[test]
fn bash_completes_flags_and_this_machines_names() {
    let complete = |line: &str| {
        let call = format!("COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))");
        let function = "$(complete -p pmu-cli | sed 's/.*-F //; s/ .*//')";
        shell(&format!("source <(pmu-cli completions bash); {call}; {function} pmu-cli \"${{COMP_WORDS[-1]}}\"; echo ${{COMPREPLY[*]}}")).stdout
    };
    assert_eq!(complete("pmu-cli stat --per-so"), "--per-socket\n");
    assert_eq!(complete("pmu-cli stat -e cs,TASK-c"), "cs,task-clock\n");
    assert_eq!(complete("pmu-cli compare --bundle o"), "os\n");
    assert_eq!(complete("pmu-cli stat -M cs_per"), "cs_per_second\n");
}

#[test]
fn every_subcommand_has_a_manual_page() {
    assert!(shell("pmu-cli man stat").stdout.contains(r"\-\-per\-socket"));
    assert!(
        shell("pmu-cli man --output pages; ls pages").stdout.contains("pmu-cli-catalog-import.1\n")
    );
}

#[test]
fn the_reference_names_every_flag_of_stat() {
    let reference = std::fs::read_to_string("../../docs/stat.md").unwrap();
    let flags = shell(
        "pmu-cli stat -h | grep -oE '^ +(-., )?--[a-z-]+' | grep -oE -- '--.*' | grep -v help",
    )
    .stdout;
    assert!(flags.lines().count() > 50);
    assert_eq!(flags.lines().filter(|flag| !reference.contains(flag)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn encode_reads_lines_as_people_save_them() {
    let ran = shell(r"printf '\xef\xbb\xbfCS:u\r\n\r\ncs$\r\n' | pmu-cli encode --json -");
    let lines: Vec<serde_json::Value> =
        ran.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((ran.status, lines.len()), (125, 2));
    assert_eq!(
        (&lines[0]["config"], &lines[0]["flags"]),
        (&"0x3".into(), &serde_json::json!(["exclude_hv", "exclude_kernel"]))
    );
    assert_eq!(lines[1]["error"], "stray character '$'\n  cs$\n    ^");
}
