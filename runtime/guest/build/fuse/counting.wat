;; The parts of `counting.rs` that run in the guest.
(module
  (import "env" "memory" (memory 0))
  (import "env" "write" (func $write (param i32 i32 i32) (result i32)))
  (import "env" "counters" (global $counters i32))
  (import "env" "part" (global $part i32))

  ;; An entry is the call's number, the table slot that it went to, and a count of 8 bytes.
  (func $count_call (export "count_call") (param $slot i32) (param $call i32)
    (local $hash i32) (local $entry i32)
    (local.set $hash (i32.add (i32.mul (local.get $call) (i32.const 7919)) (local.get $slot)))
    (loop $next
      (local.set $hash (i32.add (local.get $hash) (i32.const 1)))
      (local.set $entry
        (i32.add
          (i32.add (global.get $counters) (i32.mul (global.get $part) (i32.const 2)))
          (i32.rem_u (i32.shl (local.get $hash) (i32.const 4)) (global.get $part))))
      (if (i32.load (local.get $entry))
        (then
          (br_if $next (i32.ne (i32.load (local.get $entry)) (local.get $call)))
          (br_if $next (i32.ne (i32.load offset=4 (local.get $entry)) (local.get $slot))))))
    (i32.store (local.get $entry) (local.get $call))
    (i32.store offset=4 (local.get $entry) (local.get $slot))
    (i64.store offset=8 (local.get $entry) (i64.add (i64.load offset=8 (local.get $entry)) (i64.const 1))))

  (func $write_counters (export "write_counters") (param $file i32) (result i32)
    (drop (call $write (local.get $file) (global.get $counters) (i32.mul (global.get $part) (i32.const 3))))
    (i32.const 0)))
