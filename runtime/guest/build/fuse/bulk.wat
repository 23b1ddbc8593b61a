;; Copies, fills and searches of memory.
;;
;; `memory.copy` and `memory.fill` call into the host, which costs more than a short one takes. And
;; they cannot be interrupted, so long ones run in pieces, and count towards `interrupt.rs`'s countdown.
;;
;; The searches may read 15 bytes past the end of their input. No allocation is that near the end
;; of memory.
(module
  (import "env" "memory" (memory 0))
  (import "env" "countdown" (global $countdown (mut i32)))
  (global $piece i32 (i32.const 0x100000))

  ;; The ranges may overlap, so each case loads everything before it stores anything.
  (func $copy (export "copy") (param $to i32) (param $from i32) (param $size i32)
    (local $last i32)
    (block $long
      (br_if $long (i32.gt_u (local.get $size) (i32.const 16)))
      (if (i32.ge_u (local.get $size) (i32.const 8))
        (then
          (local.set $last (i32.sub (local.get $size) (i32.const 8)))
          (i32.add (local.get $to) (local.get $last))
          (i64.load (i32.add (local.get $from) (local.get $last)))
          (i64.store (local.get $to) (i64.load (local.get $from)))
          (i64.store)
          (return)))
      (if (i32.ge_u (local.get $size) (i32.const 4))
        (then
          (local.set $last (i32.sub (local.get $size) (i32.const 4)))
          (i32.add (local.get $to) (local.get $last))
          (i32.load (i32.add (local.get $from) (local.get $last)))
          (i32.store (local.get $to) (i32.load (local.get $from)))
          (i32.store)
          (return)))
      (if (i32.ge_u (local.get $size) (i32.const 2))
        (then
          (local.set $last (i32.sub (local.get $size) (i32.const 2)))
          (i32.add (local.get $to) (local.get $last))
          (i32.load16_u (i32.add (local.get $from) (local.get $last)))
          (i32.store16 (local.get $to) (i32.load16_u (local.get $from)))
          (i32.store16)
          (return)))
      (if (local.get $size) (then (i32.store8 (local.get $to) (i32.load8_u (local.get $from)))))
      (return))
    (call $copy_long (local.get $to) (local.get $from) (local.get $size)))

  (func $copy_long (param $to i32) (param $from i32) (param $left i32)
    (local $size i32) (local $offset i32)
    (if (i32.le_u (local.get $left) (i32.const 32))
      (then
        (local.set $offset (i32.sub (local.get $left) (i32.const 16)))
        (i32.add (local.get $to) (local.get $offset))
        (v128.load (i32.add (local.get $from) (local.get $offset)))
        (v128.store (local.get $to) (v128.load (local.get $from)))
        (v128.store)
        (return)))
    (if (i32.le_u (local.get $left) (i32.const 64))
      (then
        (local.set $offset (i32.sub (local.get $left) (i32.const 32)))
        (i32.add (local.get $to) (local.get $offset))
        (v128.load offset=16 (i32.add (local.get $from) (local.get $offset)))
        (i32.add (local.get $to) (local.get $offset))
        (v128.load (i32.add (local.get $from) (local.get $offset)))
        (local.get $to)
        (v128.load offset=16 (local.get $from))
        (v128.store (local.get $to) (v128.load (local.get $from)))
        (v128.store offset=16)
        (v128.store)
        (v128.store offset=16)
        (return)))
    (loop $more
      (local.set $size
        (select (global.get $piece) (local.get $left) (i32.gt_u (local.get $left) (global.get $piece))))
      (local.set $left (i32.sub (local.get $left) (local.get $size)))
      ;; A copy to a higher address starts at the end.
      (if (i32.gt_u (local.get $to) (local.get $from))
        (then (local.set $offset (local.get $left))))
      (memory.copy
        (i32.add (local.get $to) (local.get $offset))
        (i32.add (local.get $from) (local.get $offset))
        (local.get $size))
      (global.set $countdown (i32.sub (global.get $countdown) (i32.shr_u (local.get $size) (i32.const 5))))
      (local.set $offset (i32.add (local.get $offset) (local.get $size)))
      (br_if $more (local.get $left))))

  (func $fill (export "fill") (param $to i32) (param $byte i32) (param $size i32)
    (local $bytes v128) (local $last i32)
    (local.set $bytes (i8x16.splat (local.get $byte)))
    (if (i32.le_u (i32.sub (local.get $size) (i32.const 8)) (i32.const 8))
      (then
        (v128.store64_lane 0 (local.get $to) (local.get $bytes))
        (v128.store64_lane 0 (i32.add (local.get $to) (i32.sub (local.get $size) (i32.const 8))) (local.get $bytes))
        (return)))
    (if (i32.le_u (i32.sub (local.get $size) (i32.const 16)) (i32.const 16))
      (then
        (v128.store (local.get $to) (local.get $bytes))
        (v128.store (i32.add (local.get $to) (i32.sub (local.get $size) (i32.const 16))) (local.get $bytes))
        (return)))
    (if (i32.le_u (i32.sub (local.get $size) (i32.const 32)) (i32.const 32))
      (then
        (local.set $last (i32.add (local.get $to) (i32.sub (local.get $size) (i32.const 32))))
        (v128.store (local.get $to) (local.get $bytes))
        (v128.store offset=16 (local.get $to) (local.get $bytes))
        (v128.store (local.get $last) (local.get $bytes))
        (v128.store offset=16 (local.get $last) (local.get $bytes))
        (return)))
    (call $fill_other (local.get $to) (local.get $byte) (local.get $size)))

  (func $fill_other (param $to i32) (param $byte i32) (param $left i32)
    (local $size i32)
    (loop $more
      (if (i32.eqz (local.get $left)) (then (return)))
      (if (i32.lt_u (local.get $left) (i32.const 8))
        (then
          (local.set $left (i32.sub (local.get $left) (i32.const 1)))
          (i32.store8 (i32.add (local.get $to) (local.get $left)) (local.get $byte))
          (br $more)))
      (local.set $size
        (select (global.get $piece) (local.get $left) (i32.gt_u (local.get $left) (global.get $piece))))
      (local.set $left (i32.sub (local.get $left) (local.get $size)))
      (memory.fill (i32.add (local.get $to) (local.get $left)) (local.get $byte) (local.get $size))
      (global.set $countdown (i32.sub (global.get $countdown) (i32.shr_u (local.get $size) (i32.const 5))))
      (br $more)))

  (func $quick_memcpy (export "quick_memcpy") (param $to i32) (param $from i32) (param $size i32) (result i32)
    (call $copy (local.get $to) (local.get $from) (local.get $size))
    (local.get $to))

  (func $quick_memset (export "quick_memset") (param $to i32) (param $byte i32) (param $size i32) (result i32)
    (call $fill (local.get $to) (local.get $byte) (local.get $size))
    (local.get $to))

  (func $quick_memcmp (export "quick_memcmp") (param $a i32) (param $b i32) (param $left i32) (result i32)
    (local $same i32)
    (if (i32.eqz (local.get $left)) (then (return (i32.const 0))))
    (loop $more
      (local.set $same
        (i32.ctz
          (i32.xor
            (i8x16.bitmask (i8x16.eq (v128.load (local.get $a)) (v128.load (local.get $b))))
            (i32.const -1))))
      (if (i32.ge_u (local.get $same) (local.get $left)) (then (return (i32.const 0))))
      (local.set $a (i32.add (local.get $a) (local.get $same)))
      (local.set $b (i32.add (local.get $b) (local.get $same)))
      (local.set $left (i32.sub (local.get $left) (local.get $same)))
      (br_if $more (i32.eq (local.get $same) (i32.const 16))))
    (i32.sub (i32.load8_u (local.get $a)) (i32.load8_u (local.get $b))))

  (func $quick_memchr (export "quick_memchr") (param $at i32) (param $byte i32) (param $left i32) (result i32)
    (local $others i32)
    (if (i32.eqz (local.get $left)) (then (return (i32.const 0))))
    (loop $more
      (local.set $others
        (i32.ctz
          (i32.or
            (i8x16.bitmask (i8x16.eq (v128.load (local.get $at)) (i8x16.splat (local.get $byte))))
            (i32.const 0x10000))))
      (if (i32.ge_u (local.get $others) (local.get $left)) (then (return (i32.const 0))))
      (local.set $at (i32.add (local.get $at) (local.get $others)))
      (local.set $left (i32.sub (local.get $left) (local.get $others)))
      (br_if $more (i32.eq (local.get $others) (i32.const 16))))
    (local.get $at))

  (func $quick_strlen (export "quick_strlen") (param $text i32) (result i32)
    (i32.sub (call $quick_memchr (local.get $text) (i32.const 0) (i32.const -1)) (local.get $text))))
