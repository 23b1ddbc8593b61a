;; `memory.copy` and `memory.fill` cannot be interrupted, and a large one holds its thread for a
;; tenth of a second. Large ones come here instead: a loop can be.
(module
  (import "env" "memory" (memory 0))
  (global $piece i32 (i32.const 0x100000))

  (func $copy_in_pieces (export "copy_in_pieces") (param $to i32) (param $from i32) (param $left i32)
    (local $size i32) (local $offset i32)
    (loop $more
      (local.set $size
        (select (global.get $piece) (local.get $left) (i32.gt_u (local.get $left) (global.get $piece))))
      (local.set $left (i32.sub (local.get $left) (local.get $size)))
      ;; The ranges may overlap, so a copy to a higher address starts at the end.
      (if (i32.gt_u (local.get $to) (local.get $from))
        (then (local.set $offset (local.get $left))))
      (memory.copy
        (i32.add (local.get $to) (local.get $offset))
        (i32.add (local.get $from) (local.get $offset))
        (local.get $size))
      (local.set $offset (i32.add (local.get $offset) (local.get $size)))
      (br_if $more (local.get $left))))

  (func $fill_in_pieces (export "fill_in_pieces") (param $to i32) (param $byte i32) (param $left i32)
    (local $size i32)
    (loop $more
      (local.set $size
        (select (global.get $piece) (local.get $left) (i32.gt_u (local.get $left) (global.get $piece))))
      (local.set $left (i32.sub (local.get $left) (local.get $size)))
      (memory.fill (i32.add (local.get $to) (local.get $left)) (local.get $byte) (local.get $size))
      (br_if $more (local.get $left)))))
