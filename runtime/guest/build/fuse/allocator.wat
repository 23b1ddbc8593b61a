;; This CPython has no small-object allocator, so every object would be a trip through dlmalloc.
;; These replace its `_PyMem_Raw*` functions, which all of its allocations go through.
;;
;; A small block comes from a pool: 16 KiB, so aligned, of blocks of one size. An empty pool goes
;; back to dlmalloc. A pool starts with four words: its blocks' size, how many of its bytes have been
;; cut into blocks, and the next and previous pool in the list of those of that size that have room.
;;
;; $states has a word for each 16 KiB of memory, which is 0 unless that is a pool. The upper half
;; counts the blocks in use, and one more while the pool is the one that its size takes from. The
;; lower half is the offset of the first free block, which holds that of the next.
;;
;; $sizes has 16 bytes for each size, at that size: the pool that it takes from, and the list's head.
(module
  (import "env" "memory" (memory 0))
  (import "env" "malloc" (func $malloc (param i32) (result i32)))
  (import "env" "calloc" (func $calloc (param i32 i32) (result i32)))
  (import "env" "realloc" (func $realloc (param i32 i32) (result i32)))
  (import "env" "aligned_alloc" (func $aligned_alloc (param i32 i32) (result i32)))
  (import "env" "free" (func $free (param i32)))
  (import "env" "states" (global $states i32))
  (import "env" "sizes" (global $sizes i32))
  (global $largest i32 (i32.const 512))
  (global $pool_bytes i32 (i32.const 0x4000))
  (global $one_block i32 (i32.const 0x10000))

  (func $pooled_malloc (export "pooled_malloc") (param $context i32) (param $size i32) (result i32)
    (local $pool i32) (local $state i32) (local $word i32) (local $block i32)
    (block $slow
      (br_if $slow (i32.gt_u (local.get $size) (global.get $largest)))
      (local.set $pool
        (i32.load (i32.add (global.get $sizes) (i32.and (i32.add (local.get $size) (i32.const 15)) (i32.const -16)))))
      (local.set $state (i32.add (global.get $states) (i32.shr_u (local.get $pool) (i32.const 12))))
      (local.set $word (i32.load (local.get $state)))
      (br_if $slow (i32.eqz (local.tee $block (i32.and (local.get $word) (i32.const 0xffff)))))
      (local.set $word (i32.sub (local.get $word) (local.get $block)))
      (local.set $block (i32.add (local.get $block) (local.get $pool)))
      (i32.store (local.get $state)
        (i32.add (i32.add (local.get $word) (global.get $one_block)) (i32.load (local.get $block))))
      (return (local.get $block)))
    (call $malloc_slowly (local.get $size)))

  (func $malloc_slowly (param $size i32) (result i32)
    (local $entry i32) (local $pool i32) (local $state i32) (local $cut i32) (local $end i32)
    (if (i32.gt_u (local.get $size) (global.get $largest)) (then (return (call $malloc (local.get $size)))))
    (if (i32.eqz (local.get $size)) (then (return (call $pooled_malloc (i32.const 0) (i32.const 1)))))
    (local.set $size (i32.and (i32.add (local.get $size) (i32.const 15)) (i32.const -16)))
    (local.set $entry (i32.add (global.get $sizes) (local.get $size)))
    (block $has_room
      (if (local.tee $pool (i32.load (local.get $entry)))
        (then
          (br_if $has_room
            (i32.lt_u (i32.add (i32.load offset=4 (local.get $pool)) (local.get $size)) (global.get $pool_bytes)))
          (call $count (local.get $pool) (i32.const -1))
          (i32.store (local.get $entry) (i32.const 0))))
      (if (local.tee $pool (i32.load offset=4 (local.get $entry)))
        (then (call $unlist (local.get $pool)))
        (else
          ;; With dlmalloc's header, this fills the 16 KiB.
          (local.set $pool
            (call $aligned_alloc (global.get $pool_bytes) (i32.sub (global.get $pool_bytes) (i32.const 4))))
          (if (i32.eqz (local.get $pool)) (then (return (call $malloc (local.get $size)))))
          (i32.store (local.get $pool) (local.get $size))
          (i32.store offset=4 (local.get $pool) (i32.const 16))))
      (call $count (local.get $pool) (i32.const 1))
      (i32.store (local.get $entry) (local.get $pool)))
    (local.set $state (i32.add (global.get $states) (i32.shr_u (local.get $pool) (i32.const 12))))
    (if (i32.eqz (i32.load16_u (local.get $state)))
      (then
        ;; Cuts blocks to the end of one page, so that a pool that is little used writes to no more.
        (local.set $cut (i32.load offset=4 (local.get $pool)))
        (i32.store16 (local.get $state) (local.get $cut))
        (local.set $end
          (i32.sub (i32.or (i32.add (local.get $cut) (local.get $size)) (i32.const 0xfff)) (local.get $size)))
        (loop $more
          (i32.store (i32.add (local.get $pool) (local.get $cut))
            (local.tee $cut (i32.add (local.get $cut) (local.get $size))))
          (br_if $more (i32.le_u (local.get $cut) (local.get $end))))
        (i32.store (i32.sub (i32.add (local.get $pool) (local.get $cut)) (local.get $size)) (i32.const 0))
        (i32.store offset=4 (local.get $pool) (local.get $cut))))
    (call $pooled_malloc (i32.const 0) (local.get $size)))

  (func $pooled_free (export "pooled_free") (param $context i32) (param $block i32)
    (local $state i32) (local $word i32) (local $first i32)
    (local.set $state
      (i32.add (global.get $states) (i32.shl (i32.shr_u (local.get $block) (i32.const 14)) (i32.const 2))))
    (local.set $word (i32.load (local.get $state)))
    (block $slow
      (br_if $slow (i32.lt_u (local.get $word) (i32.const 0x20000)))
      (br_if $slow (i32.eqz (local.tee $first (i32.and (local.get $word) (i32.const 0xffff)))))
      (i32.store (local.get $block) (local.get $first))
      (i32.store (local.get $state)
        (i32.add
          (i32.sub (i32.sub (local.get $word) (global.get $one_block)) (local.get $first))
          (i32.and (local.get $block) (i32.const 0x3fff))))
      (return))
    (call $free_slowly (local.get $block) (local.get $state)))

  ;; For a block that is in no pool, is its pool's last, or is in a full pool.
  (func $free_slowly (param $block i32) (param $state i32)
    (local $pool i32) (local $entry i32) (local $next i32)
    (if (i32.eqz (i32.load (local.get $state))) (then (return (call $free (local.get $block)))))
    (local.set $pool (i32.and (local.get $block) (i32.const -0x4000)))
    (if (i32.load16_u (local.get $state))
      (then
        (call $unlist (local.get $pool))
        (i32.store (local.get $state) (i32.const 0))
        (return (call $free (local.get $pool)))))
    (i32.store (local.get $block) (i32.const 0))
    (i32.store16 (local.get $state) (i32.sub (local.get $block) (local.get $pool)))
    (call $count (local.get $pool) (i32.const -1))
    (local.set $entry (i32.add (global.get $sizes) (i32.load (local.get $pool))))
    (if (i32.eq (i32.load (local.get $entry)) (local.get $pool)) (then (return)))
    (if (local.tee $next (i32.load offset=4 (local.get $entry)))
      (then (i32.store offset=12 (local.get $next) (local.get $pool))))
    (i32.store offset=8 (local.get $pool) (local.get $next))
    (i32.store offset=12 (local.get $pool) (i32.const 0))
    (i32.store offset=4 (local.get $entry) (local.get $pool)))

  (func $unlist (param $pool i32)
    (local $next i32) (local $previous i32)
    (local.set $previous (i32.load offset=12 (local.get $pool)))
    (if (local.tee $next (i32.load offset=8 (local.get $pool)))
      (then (i32.store offset=12 (local.get $next) (local.get $previous))))
    (if (local.get $previous)
      (then (i32.store offset=8 (local.get $previous) (local.get $next)))
      (else (i32.store offset=4 (i32.add (global.get $sizes) (i32.load (local.get $pool))) (local.get $next)))))

  (func $count (param $pool i32) (param $blocks i32)
    (local $state i32)
    (local.set $state (i32.add (global.get $states) (i32.shr_u (local.get $pool) (i32.const 12))))
    (i32.store (local.get $state)
      (i32.add (i32.load (local.get $state)) (i32.mul (local.get $blocks) (global.get $one_block)))))

  (func $pooled_calloc (export "pooled_calloc")
    (param $context i32) (param $count i32) (param $size i32) (result i32)
    (local $block i32)
    (if (i64.gt_u
          (i64.mul (i64.extend_i32_u (local.get $count)) (i64.extend_i32_u (local.get $size)))
          (i64.extend_i32_u (global.get $largest)))
      (then (return (call $calloc (local.get $count) (local.get $size)))))
    (local.set $size (i32.mul (local.get $count) (local.get $size)))
    (if (local.tee $block (call $pooled_malloc (i32.const 0) (local.get $size)))
      (then (memory.fill (local.get $block) (i32.const 0) (local.get $size))))
    (local.get $block))

  (func $pooled_realloc (export "pooled_realloc")
    (param $context i32) (param $block i32) (param $size i32) (result i32)
    (local $kept i32) (local $new i32)
    (if (i32.eqz (local.get $block)) (then (return (call $pooled_malloc (i32.const 0) (local.get $size)))))
    (if (i32.eqz
          (i32.load (i32.add (global.get $states) (i32.shl (i32.shr_u (local.get $block) (i32.const 14)) (i32.const 2)))))
      (then (return (call $realloc (local.get $block) (select (local.get $size) (i32.const 1) (local.get $size))))))
    (local.set $kept (i32.load (i32.and (local.get $block) (i32.const -0x4000))))
    (if (i32.le_u (local.get $size) (local.get $kept))
      (then
        (if (i32.lt_u (i32.sub (local.get $kept) (local.get $size)) (i32.const 32)) (then (return (local.get $block))))
        (local.set $kept (local.get $size))))
    (if (i32.eqz (local.tee $new (call $pooled_malloc (i32.const 0) (local.get $size))))
      ;; Shrinking must not fail.
      (then (return (select (local.get $block) (i32.const 0) (i32.eq (local.get $kept) (local.get $size))))))
    (memory.copy (local.get $new) (local.get $block) (local.get $kept))
    (call $pooled_free (i32.const 0) (local.get $block))
    (local.get $new)))
