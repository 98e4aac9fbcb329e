//! Checks who can read the state, what it lies on, and whether the stores are sound.

use std::fs;
use std::path::Path;

use tersely_engine::{EngineError, Result};
use tersely_gateway::Home;

use super::finding::{Finding, Fix};

/// File systems that do not give SQLite's write-ahead log the shared memory and locks that it needs.
const SHARED: [&str; 14] = [
    "nfs",
    "nfs4",
    "cifs",
    "smb3",
    "9p",
    "virtiofs",
    "vboxsf",
    "ceph",
    "lustre",
    "fakeowner",
    "fuse.sshfs",
    "fuse.glusterfs",
    "fuse.grpcfuse",
    "fuse.vmhgfs-fuse",
];

pub(super) fn exposed(home: &Home) -> Vec<Finding> {
    let stores = home.agents().into_iter().map(|agent| home.store(&agent));
    let paths = [home.path().into(), home.config(), home.path().join("token"), home.log()].into_iter().chain(stores);
    let finding = |path: std::path::PathBuf| {
        let message = format!("{} is open to other users", path.display());
        let finding = Finding::warning("files", message, "`tersely doctor --fix` makes it private");
        Finding { fix: Some(Fix::MakePrivate { path }), ..finding }
    };
    paths.filter(|path| private_mode(path).is_some()).map(finding).collect()
}

pub(super) fn make_private(path: &Path) -> Result<()> {
    let change = |private| fs::set_permissions(path, private).map_err(EngineError::file("change", path));
    private_mode(path).map_or(Ok(()), change)
}

/// The permissions that the file should have, if it has more.
#[cfg(unix)]
fn private_mode(path: &Path) -> Option<fs::Permissions> {
    use std::os::unix::fs::PermissionsExt;
    let mode = path.metadata().ok()?.permissions().mode();
    (mode & 0o077 != 0).then(|| fs::Permissions::from_mode(mode & 0o700))
}

#[cfg(not(unix))]
fn private_mode(_: &Path) -> Option<fs::Permissions> {
    None
}

pub(super) fn stores(home: &Home) -> Vec<Finding> {
    let (mounts, mut findings) = (fs::read_to_string("/proc/self/mounts").unwrap_or_default(), Vec::new());
    for path in home.agents().iter().map(|agent| home.store(agent)) {
        let finding = match tersely_store::verify(&path) {
            Ok(sessions) => Finding::ok("store", format!("sound; sessions: {sessions}")),
            Err(error) => Finding::error("store", &error.into()),
        };
        findings.push(finding.about(path.display()));
        if let Some(kind) = path.canonicalize().ok().and_then(|path| network_mount(&mounts, &path)) {
            let message = format!("it is on a {kind} mount, where a write-ahead log can corrupt it");
            findings
                .push(Finding::warning("store", message, "move TERSELY_HOME to a local disk").about(path.display()));
        }
    }
    findings
}

/// The type of the file system that `path` lies on, if that is shared over a network or with a
/// virtual machine's host. `mounts` is as in `/proc/self/mounts`.
fn network_mount<'a>(mounts: &'a str, path: &Path) -> Option<&'a str> {
    let mount = |line: &'a str| {
        let mut fields = line.split(' ').skip(1);
        Some((fields.next()?.replace("\\040", " "), fields.next()?))
    };
    let above = mounts.lines().filter_map(mount).filter(|(folder, _)| path.starts_with(folder));
    above.max_by_key(|(folder, _)| folder.len()).map(|(_, kind)| kind).filter(|kind| SHARED.contains(kind))
}

#[cfg(test)]
mod tests {
    use super::network_mount;

    const MOUNTS: &str = "\
/dev/sda1 / ext4 rw 0 0
nas:/home /home nfs4 rw 0 0
/dev/sdb1 /home/local xfs rw 0 0
share /mnt/my\\040mac virtiofs rw 0 0
";

    #[test]
    fn f21_the_innermost_mount_tells_whether_a_store_is_on_a_network() {
        for (path, kind) in [
            ("/var/lib/tersely", None),
            ("/home/ann/.tersely", Some("nfs4")),
            ("/homework/.tersely", None),
            ("/home/local/.tersely", None),
            ("/mnt/my mac/.tersely", Some("virtiofs")),
        ] {
            assert_eq!(network_mount(MOUNTS, path.as_ref()), kind, "{path}");
        }
    }
}
