;; What `interrupt.rs` calls when the countdown has run out. The host gives the next one.
(module
  (import "env" "countdown" (global $countdown (mut i32)))

  ;; Becomes a system call.
  (func $next_countdown (export "next_countdown") (result i32) (unreachable))

  (func $yield_if_due (export "yield_if_due")
    (global.set $countdown (call $next_countdown))))
