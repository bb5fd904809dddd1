//! The three grammars, by example and by property.

use pmu_format::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn describe(event: &EventSpec) -> String {
    let subject = match event.subject {
        Subject::Probe { kind, target } => format!("{kind:?}({target})"),
        Subject::Name(name) => name.text.to_owned(),
        Subject::Raw(config) => format!("raw({config:#x})"),
        Subject::Numeric { kind, config } => format!("numeric({kind} {config})"),
        Subject::Tracepoint { system, event } => format!("trace({} {})", system.text, event.text),
        Subject::Breakpoint(Breakpoint { address, length, access }) => {
            let letters = [(access.read, "r"), (access.write, "w"), (access.execute, "x")];
            let access: String = letters.iter().filter(|l| l.0).map(|l| l.1).collect();
            format!("break({address:#x} {length:?} {access})")
        }
    };
    let terms = event.terms.iter().flatten().map(|term| match term.value {
        Some(value) => format!(" {}={value:?}", term.name),
        None => format!(" {}", term.name),
    });
    format!("{subject}{}|{}", terms.collect::<String>(), event.modifiers)
}

#[track_caller]
fn check(input: &str, expected: &str) {
    let described = match parse_selectors(input) {
        Ok(list) => list
            .iter()
            .map(|selector| match selector {
                Selector::Event(event) => describe(event),
                Selector::Group { members, modifiers } => {
                    format!("{:?}{modifiers}", members.iter().map(describe).collect::<Vec<_>>())
                }
            })
            .collect::<Vec<_>>()
            .join("; "),
        Err(error) => format!("{}..{}: {error}", error.span.start, error.span.end),
    };
    assert_eq!(described, expected, "{input}");
}

#[test]
fn every_form_of_event() {
    check("cycles:kupp, L1-dcache-loads", "cycles|ukpp; L1-dcache-loads|");
    check("r1a8:u,r0x1A8,rd,ref-cycles", "raw(0x1a8)|u; raw(0x1a8)|; raw(0xd)|; ref-cycles|");
    check("cpu/event=060,umask=0X3c,inv/u", "cpu event=Number(60) umask=Number(60) inv|u");
    check("cpu//,cpu/a/:k", "cpu|; cpu a|k");
    check("cs/name='a,b=c:d'/", "cs name=Text(\"a,b=c:d\")|");
    check("cs/name=cs:u,cpu=1-3/", "cs name=Text(\"cs:u\") cpu=Text(\"1-3\")|");
    check("cycles:,cs", "cycles|; cs|");
    check("1:0x2:u", "numeric(1 2)|u");
    check("sched:sched_*:k,9p:9p_client_req", "trace(sched sched_*)|k; trace(9p 9p_client_req)|");
    check("g{a:u,b}:W", "[\"a|u\", \"b|\"]W");
}

#[test]
fn a_probe_runs_to_the_end_of_its_event() {
    check("uprobe:./a b:f<int, {x}>::g , cs", "Entry(./a b:f<int, {x}>::g)|; cs|");
    check("{usdt:c:libc:setjmp,kprobe:vfs_*}", "[\"Marker(c:libc:setjmp)|\", \"Kernel(vfs_*)|\"]");
    check("uretprobe:a:u,uprobes:own", "Return(a:u)|; trace(uprobes own)|");
}

#[test]
fn breakpoints() {
    check("mem:4096", "break(0x1000 None rw)|");
    check("mem:0x10/8,cs", "break(0x10 Some(8) rw)|; cs|");
    check("mem:0x10:k", "break(0x10 None rw)|k");
    check("mem:0x10/2:x:u", "break(0x10 Some(2) x)|u");
    check("mem:0x10/name=b/", "break(0x10 None rw) name=Text(\"b\")|");
    check("mem:0x10/4:w/name=b/u", "break(0x10 Some(4) w) name=Text(\"b\")|u");
    check("mem:0x10:rr", "9..11: 'r' is given twice");
}

#[test]
fn errors_point_at_the_place() {
    check("cs$", "2..3: stray character '$'");
    check("cs,é", "3..5: stray character 'é'");
    check("cs:uu", "4..5: 'u' is given twice");
    check("cs:W", "0..4: the W modifier is for groups, as in {a,b}:W");
    check("{a:pp,b}:pp", "1..5: the highest precise level is ppp");
    check("r1ffffffffffffffff", "0..18: the number does not fit in 64 bits");
    check("cpu/event=/", "10..11: expected a name or a number, found '/'");
    check("{a,{b}}", "3..4: expected a name or a number, found '{'");
    assert_eq!(parse_selectors("{a,b").unwrap_err().span, Span { start: 4, end: 4 });
}

#[test]
fn formats() {
    let parse = |text| Format::parse(text).map(|f| f.to_string()).map_err(|error| error.kind);
    assert_eq!(parse("config:32-35,0-7\n"), Ok("config:0-7,32-35".into()));
    assert_eq!(parse("config4:63"), Ok("config4:63".into()));
    assert_eq!(parse("config5:0"), Err(ParseErrorKind::UnknownConfigWord));
    assert_eq!(parse("config:7-0"), Err(ParseErrorKind::BadBitRange));
    assert_eq!(parse("config:0-64"), Err(ParseErrorKind::BadBitRange));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_field_takes_its_bits_from_the_lowest_up(mask in 1u64.., before: u64, value: u64) {
        let field = Format { word: ConfigWord::Config, mask };
        let value = value & field.max();
        let mut config = Config::new(before);
        config.set(field, value).unwrap();
        let places = (0..64).filter(|bit| mask >> bit & 1 == 1).enumerate();
        let bits: u64 = places.map(|(from, to)| (value >> from & 1) << to).sum();
        prop_assert_eq!(config.words()[0], before & !mask | bits);
        prop_assert_eq!(Format::parse(&field.to_string()), Ok(field));
    }

    #[test]
    fn any_text_parses_or_names_a_place_in_it(text in "(mem:|0x1|r1|cs|[a-c,/:={}'*u é-]){0,12}") {
        match parse_selectors(&text) {
            Ok(list) => prop_assert!(!list.is_empty()),
            Err(error) => prop_assert!(text.get(error.span.start..error.span.end).is_some()),
        }
    }
}
