//! Folders and archives.

use std::fs;
use std::io::Write;

use pmu_jevents::{LocalSource, Progress, find_local_sources};
use tar::{Builder, EntryType, Header};

use super::*;

/// The sample under `prefix`, with one file behind a link and another program's JSON beside it.
fn tar(prefix: &str) -> Vec<u8> {
    let mut archive = Builder::new(Vec::new());
    let mut add = |path: String, text: &str| {
        let mut header = Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    };
    add("package.json".into(), "{");
    add(format!("{prefix}test/target.json"), SAMPLE[0].1);
    SAMPLE[1..].iter().for_each(|(path, text)| add(format!("{prefix}{path}"), text));
    let mut link = Header::new_gnu();
    link.set_entry_type(EntryType::Symlink);
    link.set_size(0);
    let path = format!("{prefix}{}", SAMPLE[0].0);
    archive.append_link(&mut link, path, "../../../../test/target.json").unwrap();
    archive.into_inner().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(bytes, ruzstd::encoding::CompressionLevel::Fastest)
}

#[test]
fn a_zstd_file_may_have_many_frames_and_each_is_checked() {
    let tar = tar("");
    let (first, second) = tar.split_at(700);
    let skippable = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    let mut file = [skippable.clone(), zstd(first), skippable, zstd(second)].concat();
    assert_eq!(build(&read(&file).unwrap(), STRICT).unwrap().bytes, sample_bytes());
    *file.last_mut().unwrap() ^= 1;
    assert!(read(&file).unwrap_err().to_string().contains("wrong checksum"));
    let huge_window = b"\x28\xb5\x2f\xfd\0\xa8\x01\0\0";
    assert!(read(huge_window).unwrap_err().to_string().contains("window"));
}

fn in_every_compression(tar: Vec<u8>) -> [Vec<u8>; 5] {
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(&tar).unwrap();
    let zstd = zstd(&tar);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&tar).unwrap();
    let options = lzma_rust2::XzOptions::with_preset(0);
    let mut xz = lzma_rust2::XzWriter::new(Vec::new(), options).unwrap();
    xz.write_all(&tar).unwrap();
    [tar, gzip.finish().unwrap(), xz.finish().unwrap(), bzip2.finish().unwrap(), zstd]
}

fn read(archive: &[u8]) -> Result<Tree, Error> {
    Tree::from_archive(archive, "sample", &mut |_| {})
}

#[test]
fn every_kind_of_archive_gives_the_same_catalog() {
    for prefix in ["", "./", "arch/", "linux-9.9/tools/perf/pmu-events/arch/"] {
        for archive in in_every_compression(tar(prefix)) {
            assert_eq!(build(&read(&archive).unwrap(), STRICT).unwrap().bytes, sample_bytes());
        }
    }
}

#[test]
fn a_kernel_tree_and_its_arch_folder_give_the_same_catalog() {
    let kernel = tempfile::tempdir().unwrap();
    let arch = kernel.path().join("tools/perf/pmu-events/arch");
    fs::create_dir_all(kernel.path().join("arch/x86")).unwrap();
    for (path, text) in SAMPLE {
        let path = arch.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        write_atomically(&path, text.as_bytes()).unwrap();
    }
    for source in [kernel.path(), &arch] {
        let tree = Tree::open(source, &mut |_| {}).unwrap().named("sample");
        assert_eq!(build(&tree, STRICT).unwrap().bytes, sample_bytes());
    }
    assert!(matches!(
        Tree::open(&kernel.path().join("arch"), &mut |_| {}),
        Err(Error::NoTables(_))
    ));
}

#[test]
fn one_architectures_folder_is_known_by_its_cpu_ids() {
    for arch in ["arm64", "powerpc", "riscv", "s390", "x86"] {
        let own =
            format!("{}/../../pmu-events-json/{arch}/mapfile.csv", env!("CARGO_MANIFEST_DIR"));
        let folder = tempfile::tempdir().unwrap();
        fs::copy(own, folder.path().join("mapfile.csv")).unwrap();
        let tree = Tree::open(folder.path(), &mut |_| {}).unwrap();
        assert!(tree.files().map(|(path, _)| path).eq([format!("{arch}/mapfile.csv")]));
    }
}

#[test]
fn an_archive_cut_short_is_an_error() {
    let [plain, compressed @ ..] = in_every_compression(tar(""));
    let compressed = compressed.map(|archive| (archive, 7, 0));
    for (archive, step, padding) in [(plain, 128, 512)].into_iter().chain(compressed) {
        for len in (0..archive.len() - padding).step_by(step) {
            let error = read(&archive[..len]).unwrap_err().to_string();
            assert!(error.starts_with("sample: "), "{error}");
        }
    }
}

#[test]
fn a_size_past_a_limit_is_refused_from_the_header() {
    for (name, size) in [("x86/a/b.json", 16 << 20), ("image", 8 << 30)] {
        let mut header = Header::new_gnu();
        header.set_path(name).unwrap();
        header.set_size(size + 1);
        header.set_cksum();
        assert!(matches!(read(header.as_bytes()), Err(Error::TooLarge { .. })));
    }
}

#[test]
fn progress_reaches_the_end() {
    let (archive, mut last) = (tar(""), None);
    let tree = Tree::from_archive(&archive[..], "", &mut |step| last = Some(step)).unwrap();
    assert_eq!(last, Some(Progress::Reading { bytes: archive.len() as u64, total: None }));
    compile(&tree, STRICT, &mut |step| last = Some(step)).unwrap();
    assert_eq!(last, Some(Progress::Compiling { files: 8, total: 8 }));
}

#[test]
fn the_newest_debian_source_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let sources = || find_local_sources(folder.path(), "".as_ref());
    assert_eq!(sources(), []);
    for version in ["6.9.tar.xz", "6.12.tar.xz", "7.0.txt"] {
        fs::write(folder.path().join(format!("linux-source-{version}")), "").unwrap();
    }
    let newest = folder.path().join("linux-source-6.12.tar.xz");
    assert_eq!(sources()[0], LocalSource::Kernel(newest));
}
