//! What is left when a cell, a session, the fork server or the host comes to an end.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::*;

/// A daemon in a session of its own, and folders that are shut and deep.
const UNTIDY: &str = "import os, subprocess\n\
    subprocess.run('setsid sleep 600 >/dev/null 2>&1 &', shell=True)\n\
    os.makedirs('a/' * 50)\nopen('a/a/file', 'w').close()\nos.chmod('a/a', 0)";

fn temporary_files() -> Vec<std::path::PathBuf> {
    let entries = std::fs::read_dir(std::env::temp_dir()).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// What is in the folder of this process's only runtime.
fn jail_entries() -> std::fs::ReadDir {
    std::fs::read_dir(&temporary_files()[0]).unwrap()
}

fn are_gone(pids: &[u32]) -> bool {
    let living = own_descendants();
    !pids.iter().any(|pid| living.contains_key(pid))
}

fn kill(pid: u32) {
    // It may have ended with one that was killed before it.
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
}

#[tokio::test]
async fn nothing_is_left_after_a_close() {
    on_every_host(async || {
        let runtime = runtime("");
        let (first_spare, files) = (spare(), jail_entries().count());
        let session = runtime.session(&catalog());
        printed(&session, UNTIDY).await;
        // The session has the first spare and its daemon, and there is a second spare.
        eventually(|| own_descendants().len() == 7);

        session.close();
        assert!(has_no_session() && are_gone(&first_spare));
        assert_eq!(jail_entries().count(), files);
        drop((session, runtime));
        eventually(|| own_descendants().is_empty() && temporary_files().is_empty());
    })
    .await;
}

#[tokio::test]
async fn nothing_is_left_after_the_host_is_killed() {
    if hosts::role().is_some_and(|role| role == "victim") {
        let session = session("cpu_seconds = 100");
        printed(&session, UNTIDY).await;
        session.on_output(|_, _| println!("\nrunning"));
        run(&session, "print()\nwhile True: pass").await;
    }
    on_every_host(async || {
        let mut command = hosts::this_test_again("victim");
        let mut victim = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "running"));
        eventually(|| (own_descendants().len(), temporary_files().len()) == (8, 1));

        victim.kill().unwrap();
        victim.wait().unwrap();
        eventually(|| own_descendants().is_empty() && temporary_files().is_empty());
    })
    .await;
}

#[tokio::test]
async fn a_fork_of_a_killed_host_keeps_nothing_alive() {
    if hosts::role().is_some_and(|role| role == "victim") {
        let session = session("");
        printed(&session, UNTIDY).await;
        // SAFETY: the child makes only calls that are safe after a fork.
        let fork = unsafe {
            match libc::fork() {
                0 => libc::_exit(libc::sleep(90) as i32),
                fork => fork,
            }
        };
        println!("\nforked {fork}");
        run(&session, "while True: pass").await;
    }
    on_every_host(async || {
        let mut command = hosts::this_test_again("victim");
        let mut victim = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines();
        let fork = lines.find_map(|line| line.unwrap().strip_prefix("forked ")?.parse().ok());
        let fork: u32 = fork.unwrap();

        victim.kill().unwrap();
        victim.wait().unwrap();
        eventually(|| own_descendants().into_keys().eq([fork]) && temporary_files().is_empty());
        kill(fork);
    })
    .await;
}

#[tokio::test]
async fn a_crash_or_a_kill_is_a_result_and_the_files_stay() {
    on_every_host(async || {
        let session = session("");
        for (count, (end, return_code)) in [
            ("import ctypes; ctypes.string_at(0)", 134),
            ("import os; os.kill(os.getpid(), 9)", 134),
            ("import os; os.killpg(0, 15)", 134),
            ("import os; os._exit(4)", 4),
        ]
        .into_iter()
        .enumerate()
        {
            let code = format!("print('kept')\nopen('log', 'a').write('x')\n{end}");
            let result = run(&session, &code).await;
            assert_eq!(
                (result.return_code, &*result.stdout),
                (return_code, "kept\n")
            );
            assert_eq!(result.stderr.contains("crashed"), return_code == 134);
            assert_eq!(session.read_file("log").await.unwrap().len(), count + 1);
        }
        let step = session.start("await echo(1)").await.unwrap();
        session.cancel();
        assert_eq!(finish(&session, step).await.limit, Some(Limit::Cancelled));
        assert_eq!(
            run(&session, "print(open('log').read())").await.stdout,
            "xxxx\n"
        );
    })
    .await;
}

#[tokio::test]
async fn the_next_cell_works_whichever_of_our_processes_dies() {
    on_every_host(async || {
        let runtime = runtime("");
        let session = runtime.session(&catalog());
        printed(&session, "pass").await;
        // The next spare is killed too, so all of it must be there.
        eventually(|| own_descendants().len() == 6);
        // The worker, the supervisor, then the keeper and the fork server together with the worker.
        for depths in [&[3][..], &[2], &[1, 3]] {
            let code = "import os\nos.system('sleep 600 &')\nawait echo(1)";
            let step = session.start(code).await.unwrap();
            let before = own_descendants();
            let is_sleep =
                |pid| std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|it| it == b"sleep\n");
            eventually(|| before.keys().any(is_sleep));
            for (pid, _) in before
                .iter()
                .filter(|(pid, depth)| depths.contains(depth) && !is_sleep(pid))
            {
                kill(*pid);
            }
            eventually(|| {
                before
                    .iter()
                    .all(|(pid, depth)| *depth == 1 || !own_descendants().contains_key(pid))
            });

            assert_has(&finish(&session, step).await.stderr, &["crashed"]);
            assert_eq!(run(&session, "print(await echo(2))").await.stdout, "2\n");
        }
    })
    .await;
}

#[tokio::test]
async fn a_spare_that_has_died_is_passed_over_and_replaced() {
    on_every_host(async || {
        let runtime = runtime("");
        // The worker, the supervisor, then the keeper and the fork server together with the worker.
        for depths in [&[3][..], &[2], &[1, 3]] {
            let spare = spare();
            let victims = own_descendants().into_iter();
            victims
                .filter(|(_, depth)| depths.contains(depth))
                .for_each(|(pid, _)| kill(pid));
            // A process gives up its memory before it closes its sockets.
            let status = |pid| std::fs::read_to_string(format!("/proc/{pid}/status")).ok();
            eventually(|| {
                spare
                    .iter()
                    .filter_map(status)
                    .all(|it| it.contains("zombie"))
            });

            let result = run(&runtime.session(&catalog()), "print(await echo(2))").await;
            assert_eq!((&*result.stdout, &*result.stderr), ("2\n", ""));
        }
    })
    .await;
}

#[tokio::test]
async fn a_spare_whose_empty_folders_were_cleared_away_is_passed_over() {
    on_every_host(async || {
        let runtime = runtime("");
        let spare = spare();
        let removed = jail_entries()
            .filter_map(|it| std::fs::remove_dir(it.ok()?.path().join("scratch")).ok());
        assert_eq!(removed.count(), 1);

        printed(&runtime.session(&catalog()), "open('mine', 'w').close()").await;
        assert!(are_gone(&spare));
    })
    .await;
}

#[tokio::test]
async fn a_spare_outlives_the_fork_server_and_the_session_after_it_starts_another() {
    on_every_host(async || {
        let runtime = runtime("");
        let spare = spare();
        let has_children = |pid: &u32| !descendants(*pid).is_empty();
        let mut children = own_descendants().into_iter().filter(|it| it.1 == 1);
        let (server, _) = children.find(|it| has_children(&it.0)).unwrap();
        kill(server);
        eventually(|| are_gone(&[server]));

        let first = runtime.session(&catalog());
        assert_eq!(printed(&first, "print(1)").await, "1\n");
        first.close();
        assert!(are_gone(&spare));
        let second = runtime.session(&catalog());
        assert_eq!(printed(&second, "print(2)").await, "2\n");
        second.close();
        eventually(has_no_session);
    })
    .await;
}

#[tokio::test]
async fn a_session_that_is_given_files_first_runs_in_the_spare() {
    on_every_host(async || {
        let runtime = runtime("");
        let spare = spare();
        let [given, other] = [(); 2].map(|()| runtime.session(&catalog()));
        given.write_file("mine", b"kept").await.unwrap();
        let list = "import os; print(os.listdir())";
        assert_eq!(printed(&other, list).await, "[]\n");
        assert_eq!(printed(&given, list).await, "['mine']\n");

        given.close();
        assert!(are_gone(&spare));
    })
    .await;
}

#[tokio::test]
async fn a_session_that_never_runs_leaves_nothing_and_cannot_keep_the_spare() {
    on_every_host(async || {
        let runtime = runtime("");
        let (first_spare, files) = (spare(), jail_entries().count());
        let [closed, idle] = [(); 2].map(|()| runtime.session(&catalog()));
        closed.write_file("mine", b"gone").await.unwrap();
        closed.close();
        assert!(are_gone(&first_spare));
        assert_eq!(jail_entries().count(), files - 1);

        printed(&runtime.session(&catalog()), "pass").await;
        let second_spare = spare();
        idle.write_file("mine", b"kept").await.unwrap();
        tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
        printed(&runtime.session(&catalog()), "pass").await;
        assert!(are_gone(&second_spare));
        eventually(has_no_session);
        assert_eq!(printed(&idle, "print(open('mine').read())").await, "kept\n");
    })
    .await;
}
