//! What writing does to each kind of path.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use pmu_file::{Destination, open_stream};
use rustix::fs::{CWD, Mode};
use rustix::io::{FdFlags, fcntl_setfd};

fn write(path: &Path, text: &str) {
    Destination::new(path).unwrap().write(text).unwrap();
}

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o7777
}

fn as_if_inherited(file: &File) -> PathBuf {
    fcntl_setfd(file, FdFlags::empty()).unwrap();
    format!("/dev/fd/{}", file.as_raw_fd()).into()
}

#[test]
fn a_file_keeps_its_mode_owner_and_links() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link, plain] = ["file", "link", "plain"].map(|name| folder.path().join(name));
    symlink("file", &link).unwrap();
    write(&link, "first");
    File::create(&plain).unwrap();
    assert_eq!(mode(&file), mode(&plain));

    fs::set_permissions(&file, Permissions::from_mode(0o660)).unwrap();
    // This works only for root. Anyone else stays the owner.
    let _ = chown(&file, Some(1234), Some(5678));
    let owner = || fs::metadata(&file).map(|found| (found.uid(), found.gid())).unwrap();
    let before = owner();
    write(&link, "second");
    Destination::new(&link).unwrap().publish("third").unwrap();
    assert_eq!((read(&file), mode(&file), owner()), ("third".into(), 0o660, before));
    assert!(link.is_symlink());
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn a_bad_path_is_refused_and_nothing_is_created() {
    let folder = tempfile::tempdir().unwrap();
    symlink("loop", folder.path().join("loop")).unwrap();
    for bad in ["missing/file", "new/", "new/.", ".", "..", "loop", "/dev/fd/-1", "/dev/fd/99999"] {
        let path = folder.path().join(bad);
        assert!(Destination::new(&path).is_err() && open_stream(&path, false).is_err(), "{bad}");
    }
    Destination::new(&folder.path().join("unwritten")).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_descriptor_is_written_where_its_owner_left_off() {
    let folder = tempfile::tempdir().unwrap();
    let [path, link] = ["log", "link"].map(|name| folder.path().join(name));
    let mut log = File::create(&path).unwrap();
    assert!(Destination::new(format!("/dev/fd/{}", log.as_raw_fd()).as_ref()).is_err());
    symlink(as_if_inherited(&log), &link).unwrap();
    log.write_all(b"a").unwrap();
    write(&link, "b");
    open_stream(&link, false).unwrap().write_all(b"c").unwrap();
    log.write_all(b"d").unwrap();
    assert_eq!(read(&path), "abcd");

    let input = File::open(&path).unwrap();
    assert!(Destination::new(&as_if_inherited(&input)).is_err());
}

#[test]
fn a_fifo_stays_a_fifo() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fifo");
    rustix::fs::mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    let destination = Destination::new(&path).unwrap();
    let writer = std::thread::spawn(move || destination.write("text").unwrap());
    assert_eq!(read(&path), "text");
    writer.join().unwrap();
    assert!(fs::metadata(&path).unwrap().file_type().is_fifo());
}

#[test]
fn a_stream_on_a_regular_file_empties_it_or_appends() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (append, text) in [(false, "old"), (false, "a"), (true, "b")] {
        open_stream(file.path(), append).unwrap().write_all(text.as_bytes()).unwrap();
    }
    assert_eq!(read(file.path()), "ab");
}

#[test]
fn a_file_is_known_by_every_name() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["file", "soft", "hard", "other"].map(|name| folder.path().join(name));
    write(&names[0], "");
    symlink(&names[0], &names[1]).unwrap();
    fs::hard_link(&names[0], &names[2]).unwrap();
    write(&names[3], "");
    let destination = Destination::new(&names[0]).unwrap();
    assert_eq!(names.map(|name| destination.is(&name)), [true, true, true, false]);
}
