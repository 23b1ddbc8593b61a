//! What stays out of a script's reach. Each target is one that the test made itself.
//! docs/security.md names these tests.

use std::io::ErrorKind::WouldBlock;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::process::Command;

use super::*;

const PRELUDE: &str = include_str!("../../cases/native/prelude.py");

async fn holds(session: &Session, code: &str) {
    printed(session, PRELUDE).await;
    printed(session, code).await;
}

#[tokio::test]
async fn no_host_file_can_be_read_or_changed() {
    on_every_host(async || {
        let folder = Folder::new();
        let secret = folder.write("secret", "s3cret").path("secret");
        std::fs::set_permissions(&secret, PermissionsExt::from_mode(0o644)).unwrap();
        let state = || {
            let it = std::fs::metadata(&secret).unwrap();
            (it.mode(), it.ctime(), it.ctime_nsec(), it.nlink(), it.len())
        };
        let before = state();
        // Left open across an exec, as C libraries and shells do.
        let open = rustix::fs::open(&secret, rustix::fs::OFlags::RDWR, 0.into()).unwrap();

        let session = session("");
        printed(&session, &format!("secret = {secret:?}")).await;
        holds(&session, include_str!("../../cases/native/host_files.py")).await;
        assert_eq!((state(), &*folder.read("secret")), (before, "s3cret"));
        assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
        drop(open);
    })
    .await;
}

#[tokio::test]
async fn its_python_is_read_only_and_the_project_around_it_is_hidden() {
    on_every_host(async || {
        let project = Folder::new();
        project
            .write(".env", "s3cret")
            .write("src/app.py", "KEY = 's3cret'");
        let venv = ["-m", "venv", "--without-pip", "--copies"];
        let made = Command::new(test_python())
            .args(venv)
            .arg(project.path(""))
            .status();
        assert!(made.unwrap().success());
        let lib = std::fs::read_dir(project.path("lib"))
            .unwrap()
            .next()
            .unwrap();
        let site = lib.unwrap().path().join("site-packages");
        std::fs::write(site.join("mine.py"), "").unwrap();
        std::fs::write(site.join("app.pth"), project.path("src").to_str().unwrap()).unwrap();

        let runtime = builder("")
            .python(project.path("bin/python"))
            .build()
            .unwrap();
        let code = include_str!("../../cases/native/own_python.py");
        holds(&runtime.session(&catalog()), code).await;
    })
    .await;
}

#[tokio::test]
async fn nothing_of_the_hosts_environment_shows() {
    on_every_host(async || {
        // The harness gave this process the variable.
        let code = "import os, subprocess\nprint(os.environ, subprocess.getoutput('env'))";
        let stdout = printed(&session(""), code).await;
        assert!(
            stdout.contains("TZ=UTC") && !stdout.contains("TOOLCELL_TEST"),
            "{stdout}"
        );
    })
    .await;
}

#[tokio::test]
async fn no_socket_can_be_reached() {
    on_every_host(async || {
        let folder = Folder::new();
        let (stream, datagram) = (folder.path("stream"), folder.path("datagram"));
        let name = format!("toolcell-test-{}", std::process::id());
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let unix = [
            UnixListener::bind(&stream).unwrap(),
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
        ];
        let unix_datagram = UnixDatagram::bind(&datagram).unwrap();

        let session = session("");
        let ports = [tcp.local_addr(), udp.local_addr()].map(|it| it.unwrap().port());
        let targets = format!(
            "(tcp, udp), stream, datagram, name = {ports:?}, {stream:?}, {datagram:?}, {name:?}"
        );
        printed(&session, &targets).await;
        holds(&session, include_str!("../../cases/native/sockets.py")).await;
        let code = "import urllib.request\nurllib.request.urlopen(f'http://127.0.0.1:{tcp}')";
        assert_has(&run(&session, code).await.stderr, &["Use the tools"]);

        tcp.set_nonblocking(true).unwrap();
        udp.set_nonblocking(true).unwrap();
        unix_datagram.set_nonblocking(true).unwrap();
        assert_eq!(tcp.accept().unwrap_err().kind(), WouldBlock);
        assert_eq!(udp.recv(&mut [0]).unwrap_err().kind(), WouldBlock);
        assert_eq!(unix_datagram.recv(&mut [0]).unwrap_err().kind(), WouldBlock);
        for listener in unix {
            listener.set_nonblocking(true).unwrap();
            assert_eq!(listener.accept().unwrap_err().kind(), WouldBlock);
        }
    })
    .await;
}

#[tokio::test]
async fn no_other_process_can_be_reached() {
    on_every_host(async || {
        use std::os::unix::process::{CommandExt, ExitStatusExt};
        let mut other = Command::new("sleep")
            .arg("600")
            .process_group(0)
            .spawn()
            .unwrap();
        let session = session("");
        printed(&session, &format!("others = [{}]", other.id())).await;
        holds(&session, include_str!("../../cases/native/processes.py")).await;
        other.kill().unwrap();
        assert_eq!(other.wait().unwrap().signal(), Some(libc::SIGKILL));
    })
    .await;
}

#[tokio::test]
async fn the_kernels_wider_surface_is_closed() {
    on_every_host(async || {
        holds(&session(""), include_str!("../../cases/native/kernel.py")).await;
    })
    .await;
}

#[tokio::test]
async fn two_sessions_share_no_file_process_or_random_stream() {
    on_every_host(async || {
        let runtime = runtime("");
        let [first, second] = [(); 2].map(|()| runtime.session(&catalog()));
        let of_second = spare();
        printed(&second, "pass").await;
        let code = "import builtins, os, subprocess, tempfile\nbuiltins.mark = 1\n\
            for name in ('mine', tempfile.gettempdir() + '/mine'): open(name, 'w').write('s3cret')\n\
            child = subprocess.Popen(['sleep', '600'])\n\
            print([os.path.abspath('mine'), tempfile.gettempdir() + '/mine'])";
        let paths = printed(&first, code).await;
        // The keeper, the fork server, the first session with its child, and the next spare.
        let mut others = Vec::new();
        eventually(|| {
            others = Vec::from_iter(own_descendants().into_keys());
            others.retain(|pid| !of_second.contains(pid));
            others.len() == 7
        });

        let code = format!(
            "import builtins, os\nothers = {others:?}\nassert not hasattr(builtins, 'mark')\n\
             assert all(fails(open, path) and fails(os.remove, path) for path in {})",
            paths.trim()
        );
        holds(&second, &code).await;
        holds(&second, include_str!("../../cases/native/processes.py")).await;
        let code = "print(child.poll(), open('mine').read())";
        assert_eq!(printed(&first, code).await, "None s3cret\n");

        let code = "import ctypes, os, random, tempfile, uuid\n\
            print(random.random(), uuid.uuid4(), os.path.basename(tempfile.mktemp()), ctypes.CDLL(None).random())";
        let mut draws = std::collections::HashSet::new();
        for _ in 0..4 {
            let drawn = printed(&runtime.session(&catalog()), code).await;
            assert!(drawn.split(' ').all(|draw| draws.insert(draw.to_owned())));
        }
    })
    .await;
}

#[tokio::test]
async fn a_command_is_in_the_same_jail() {
    on_every_host(async || {
        let folder = Folder::new();
        let secret = folder.write("secret", "s3cret").path("secret");
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = tcp.local_addr().unwrap().port();
        let mut other = Command::new("sleep").arg("600").spawn().unwrap();
        let pid = other.id();
        let runtime = runtime("");
        let [session, neighbour] = [(); 2].map(|()| runtime.session(&catalog()));
        let made = neighbour.bash("echo s3cret > mine; realpath mine").await;
        let theirs = made.unwrap().stdout;

        for (command, return_code) in [
            ("echo a > own && chmod 600 own && kill -0 $$".into(), 0),
            (format!("cat {secret:?}"), 1),
            (format!("echo changed > {secret:?}"), 1),
            (format!("chmod 777 {secret:?}"), 1),
            (format!("cat {:?}", theirs.trim()), 1),
            (format!("echo x > /dev/tcp/127.0.0.1/{port}"), 1),
            (format!("kill {pid}"), 1),
            (format!("cat /proc/{pid}/environ"), 1),
            ("env | grep TOOLCELL_TEST".into(), 1),
        ] {
            let result = session.bash(&command).await.unwrap();
            let outcome = (result.return_code, &*result.stdout);
            assert_eq!(outcome, (return_code, ""), "{command}: {}", result.stderr);
        }
        assert_eq!(folder.read("secret"), "s3cret");
        tcp.set_nonblocking(true).unwrap();
        assert_eq!(tcp.accept().unwrap_err().kind(), WouldBlock);
        assert!(other.try_wait().unwrap().is_none());
        other.kill().unwrap();
        other.wait().unwrap();
    })
    .await;
}

#[tokio::test]
async fn the_host_follows_no_link_and_reads_only_regular_files() {
    on_every_host(async || {
        let folder = Folder::new();
        let secret = folder.write("secret", "s3cret").path("secret");
        let session = session("");
        let code = format!(
            "import os\nos.symlink({secret:?}, 'link')\nos.symlink({:?}, 'folder')\nos.mkfifo('pipe')\n\
             os.mkdir('shut')\nopen('shut/own', 'w').write('mine')\nos.chmod('shut/own', 0)\nos.chmod('shut', 0)",
            folder.path("")
        );
        printed(&session, &code).await;

        let listed = session.list_files().await.unwrap();
        assert_eq!(Vec::from_iter(listed.iter().map(|it| &*it.path)), ["shut/own"]);
        assert_eq!(session.read_file("shut/own").await.unwrap(), b"mine");
        for path in ["link", "folder/secret", "pipe", "../tmp", secret.to_str().unwrap()] {
            assert!(session.read_file(path).await.is_err(), "{path}");
        }
        assert!(session.write_file("folder/secret", b"changed").await.is_err());
        session.write_file("link", b"changed").await.unwrap();
        assert_eq!(printed(&session, "print(open('link').read())").await, "changed\n");
        session.close();
        assert_eq!(folder.read("secret"), "s3cret");
    })
    .await;
}

#[tokio::test]
async fn a_broken_protocol_is_only_a_result() {
    let runtime = runtime("");
    let raw = "import os, time\nfrom _toolcell.native import channel\nfrom _toolcell.host import request\n";
    for (code, limit) in [
        ("channel.write(0, b'\\xff')", None),
        ("request('wait\\nsoon')", None),
        ("request('sleep\\nsoon')", None),
        ("request('done\\n1\\ncpu')", None),
        ("await echo(1); os.close(channel._socket)", None),
        ("request('sleep\\n1e308')", Some(Limit::Sleep)),
        ("request('ready')", Some(Limit::Deadlock)),
        ("os.write(channel._socket, b'\\xff' * 8)", None),
    ] {
        let result = run(&runtime.session(&catalog()), &format!("{raw}{code}")).await;
        assert!(
            result.return_code != 0 && result.limit == limit,
            "{code}: {result:?}"
        );
    }
}
