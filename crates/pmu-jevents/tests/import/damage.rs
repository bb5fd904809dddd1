//! Catalog files that are old, damaged or replaced.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use pmu_events::{ErrorKind, Location};

use super::*;

fn read(path: &Path) -> Result<String, CatalogError> {
    dump(Catalogs::with_file(path)?.imported().unwrap())
}

/// The file is never regenerated: it stands for the catalogs that users have stored.
#[test]
fn a_version_1_catalog_opens() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/version-1.catalog");
    assert_eq!(read(&path).unwrap(), SAMPLE_DUMP);
    let catalogs = Catalogs::with_file(&path).unwrap();
    assert!(!catalogs.imported().unwrap().is_older_than(Catalog::builtin()).unwrap());
}

#[test]
fn every_truncation_is_refused_at_open() {
    let (file, bytes) = (tempfile::NamedTempFile::new().unwrap(), sample_bytes());
    fs::write(&file, &bytes).unwrap();
    for len in (0..bytes.len() as u64).rev() {
        file.as_file().set_len(len).unwrap();
        let error = Catalogs::with_file(&file).unwrap_err().to_string();
        assert!(error.starts_with(file.path().to_str().unwrap()), "{error}");
    }
}

/// A catalog of several blocks, most of them filled by one description.
fn long_catalog() -> Vec<u8> {
    let entry = format!(r#"[{{"EventName": "X", "PublicDescription": "{}"}}]"#, "x".repeat(13_000));
    build(&sample_with(&[("x86/acme/long.json", &entry)]), STRICT).unwrap().bytes
}

#[test]
fn every_flipped_byte_is_an_error_that_names_the_file() {
    let (file, bytes) = (tempfile::NamedTempFile::new().unwrap(), long_catalog());
    fs::write(&file, &bytes).unwrap();
    for (offset, &byte) in (0..).zip(&bytes) {
        file.as_file().write_all_at(&[byte ^ 1 << (offset % 8)], offset).unwrap();
        let message = read(file.path()).unwrap_err().to_string();
        assert!(message.starts_with(file.path().to_str().unwrap()), "{message}");
        file.as_file().write_all_at(&[byte], offset).unwrap();
    }
    assert!(read(file.path()).is_ok());
}

#[test]
fn a_lookup_does_not_read_descriptions() {
    let mut bytes = long_catalog();
    bytes[6_000] ^= 1;
    let catalogs = open(&bytes);
    let catalog = catalogs.imported().unwrap();
    let table = catalog.model_for("Acme-1-7-0").unwrap().unwrap().tables().next().unwrap().unwrap();
    let event = table.event("x").unwrap().unwrap();
    assert!(matches!(event.long().unwrap_err().kind(), ErrorKind::Checksum(4096)));
    assert!(catalog.verify().is_err());
}

#[test]
fn a_later_version_is_named() {
    let (file, mut bytes) = (tempfile::NamedTempFile::new().unwrap(), sample_bytes());
    bytes[8] = 200;
    fs::write(&file, bytes).unwrap();
    assert!(matches!(read(file.path()).unwrap_err().kind(), ErrorKind::UnknownVersion(200)));
}

#[test]
fn a_catalog_replaced_while_open_stays_readable() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("catalog");
    write_atomically(&path, &sample_bytes()).unwrap();
    let catalogs = Catalogs::with_file(&path).unwrap();
    write_atomically(&path, b"other").unwrap();
    assert_eq!(dump(catalogs.imported().unwrap()).unwrap(), SAMPLE_DUMP);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn only_the_default_location_may_be_empty() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("catalog");
    assert!(Location::Default(path.clone()).open().unwrap().imported().is_none());
    assert!(Location::Chosen(path).open().unwrap_err().is_not_found());
}
