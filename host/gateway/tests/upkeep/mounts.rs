use tersely_gateway::doctor::network_mount;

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
