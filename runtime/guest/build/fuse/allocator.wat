;; This CPython has no small-object allocator, so every object is a trip through dlmalloc. These keep
;; a few freed chunks of each small size on lists, as glibc's tcache does.
;;
;; A dlmalloc chunk is a multiple of 16 bytes, of which the 4 before the pointer hold its size. A
;; listed chunk holds the next one and the length of the list. The head for a size is at $lists + size.
(module
  (import "env" "memory" (memory 0))
  (import "env" "dlmalloc" (func $dlmalloc (param i32) (result i32)))
  (import "env" "dlfree" (func $dlfree (param i32)))
  (import "env" "free_lists" (global $lists i32))
  (global $largest_chunk i32 (i32.const 256))
  (global $longest_list i32 (i32.const 64))

  (func $cached_malloc (export "cached_malloc") (param $size i32) (result i32)
    (local $head i32) (local $chunk i32)
    (if (i32.le_u (local.get $size) (i32.sub (global.get $largest_chunk) (i32.const 4)))
      (then
        (local.set $head
          (i32.add (global.get $lists) (i32.and (i32.add (local.get $size) (i32.const 19)) (i32.const -16))))
        (if (local.tee $chunk (i32.load (local.get $head)))
          (then
            (i32.store (local.get $head) (i32.load (local.get $chunk)))
            (return (local.get $chunk))))))
    (call $dlmalloc (local.get $size)))

  (func $cached_free (export "cached_free") (param $chunk i32)
    (local $size i32) (local $head i32) (local $next i32) (local $length i32)
    (if (i32.eqz (local.get $chunk)) (then (return)))
    (local.set $size (i32.and (i32.load (i32.sub (local.get $chunk) (i32.const 4))) (i32.const -16)))
    (if (i32.le_u (local.get $size) (global.get $largest_chunk))
      (then
        (local.set $head (i32.add (global.get $lists) (local.get $size)))
        (if (local.tee $next (i32.load (local.get $head)))
          (then (local.set $length (i32.load offset=4 (local.get $next)))))
        (if (i32.lt_u (local.get $length) (global.get $longest_list))
          (then
            (i32.store (local.get $chunk) (local.get $next))
            (i32.store offset=4 (local.get $chunk) (i32.add (local.get $length) (i32.const 1)))
            (i32.store (local.get $head) (local.get $chunk))
            (return)))))
    (call $dlfree (local.get $chunk))))
