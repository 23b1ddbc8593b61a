;; Quick ways through CPython's functions for their commonest inputs. Each gives exactly what the
;; function would, and leaves every other input to it.
;;
;; An object has its type at 4. An `int` has at 8 its sign (0 above zero, 1 zero, 2 below) plus 8 for
;; each digit of 30 bits, and its first digit at 12. A `float` has its value at 8. A `str` has its
;; length at 8 and flags at 16; with both of 0x60 it is ASCII, and its text starts at 20. A `list` has
;; the address of its items at 12.
(module
  (import "env" "memory" (memory 0))
  (import "env" "PyLong_Type" (global $int i32))
  (import "env" "PyUnicode_Type" (global $str i32))
  (import "env" "PyUnicode_New" (func $new_str (param i32 i32) (result i32)))
  (import "env" "PyUnicode_FromOrdinal" (func $chr (param i32) (result i32)))
  (import "env" "PyLong_FromLong" (func $new_int (param i32) (result i32)))
  (import "env" "PyFloat_FromDouble" (func $new_float (param f64) (result i32)))
  (import "env" "PyList_New" (func $new_list (param i32) (result i32)))
  (import "env" "Py_DecRef" (func $release (param i32)))
  (import "env" "split" (func $split (param i32 i32 i32) (result i32)))
  (import "env" "PyUnicode_Splitlines" (func $splitlines (param i32 i32) (result i32)))
  (import "env" "PyObject_Str" (func $str_of (param i32) (result i32)))
  (import "env" "PyLong_FromUnicodeObject" (func $int_of (param i32 i32) (result i32)))
  (import "env" "PyUnicode_Concat" (func $concat (param i32 i32) (result i32)))
  (import "env" "float___round__" (func $round (param i32 i32 i32) (result i32)))

  ;; -1 unless it is an `int` of one digit and not negative.
  (func $natural_number (param $object i32) (result i32)
    (if (i32.ne (i32.load offset=4 (local.get $object)) (global.get $int)) (then (return (i32.const -1))))
    (select (i32.load offset=12 (local.get $object)) (i32.const -1)
      (i32.eqz (i32.and (i32.load offset=8 (local.get $object)) (i32.const -14)))))

  ;; 0 unless it is a `str` of ASCII.
  (func $ascii_length (param $object i32) (result i32)
    (if (i32.ne (i32.load offset=4 (local.get $object)) (global.get $str)) (then (return (i32.const 0))))
    (select (i32.load offset=8 (local.get $object)) (i32.const 0)
      (i32.eq (i32.and (i32.load offset=16 (local.get $object)) (i32.const 0x60)) (i32.const 0x60))))

  (func $quick_str_of (export "quick_str_of") (param $object i32) (result i32)
    (local $number i32) (local $length i32) (local $text i32) (local $rest i32)
    (block $other
      (br_if $other (i32.eqz (local.get $object)))
      (br_if $other (i32.lt_s (local.tee $number (call $natural_number (local.get $object))) (i32.const 0)))
      (if (i32.lt_u (local.get $number) (i32.const 10))
        (then (return (call $chr (i32.add (local.get $number) (i32.const 48))))))
      (local.set $length (i32.const 1))
      (local.set $rest (local.get $number))
      (loop $more
        (local.set $length (i32.add (local.get $length) (i32.const 1)))
        (br_if $more (i32.ge_u (local.tee $rest (i32.div_u (local.get $rest) (i32.const 10))) (i32.const 10))))
      (if (i32.eqz (local.tee $text (call $new_str (local.get $length) (i32.const 127))))
        (then (return (i32.const 0))))
      (loop $more
        (i32.store8 offset=19 (i32.add (local.get $text) (local.get $length))
          (i32.add (i32.rem_u (local.get $number) (i32.const 10)) (i32.const 48)))
        (local.set $number (i32.div_u (local.get $number) (i32.const 10)))
        (br_if $more (local.tee $length (i32.sub (local.get $length) (i32.const 1)))))
      (return (local.get $text)))
    (call $str_of (local.get $object)))

  (func $quick_int_of (export "quick_int_of") (param $text i32) (param $base i32) (result i32)
    (local $length i32) (local $at i32) (local $digit i32) (local $number i32)
    (block $other
      (br_if $other (i32.ne (local.get $base) (i32.const 10)))
      (local.set $length (call $ascii_length (local.get $text)))
      (br_if $other (i32.ge_u (i32.sub (local.get $length) (i32.const 1)) (i32.const 9)))
      (loop $more
        (local.set $digit
          (i32.sub (i32.load8_u offset=20 (i32.add (local.get $text) (local.get $at))) (i32.const 48)))
        (br_if $other (i32.gt_u (local.get $digit) (i32.const 9)))
        (local.set $number (i32.add (i32.mul (local.get $number) (i32.const 10)) (local.get $digit)))
        (br_if $more (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 1))) (local.get $length))))
      (return (call $new_int (local.get $number))))
    (call $int_of (local.get $text) (local.get $base)))

  (func $quick_concat (export "quick_concat") (param $left i32) (param $right i32) (result i32)
    (local $first i32) (local $second i32) (local $text i32)
    (block $other
      (br_if $other (i32.eqz (local.tee $first (call $ascii_length (local.get $left)))))
      (br_if $other (i32.eqz (local.tee $second (call $ascii_length (local.get $right)))))
      (br_if $other (i32.lt_s (i32.add (local.get $first) (local.get $second)) (i32.const 0)))
      (if (local.tee $text (call $new_str (i32.add (local.get $first) (local.get $second)) (i32.const 127)))
        (then
          (memory.copy
            (i32.add (local.get $text) (i32.const 20))
            (i32.add (local.get $left) (i32.const 20))
            (local.get $first))
          (memory.copy
            (i32.add (i32.add (local.get $text) (i32.const 20)) (local.get $first))
            (i32.add (local.get $right) (i32.const 20))
            (local.get $second))))
      (return (local.get $text)))
    (call $concat (local.get $left) (local.get $right)))

  ;; How far before `at` to read 16 bytes so as not to pass `end`. A `str`'s header is longer than that.
  (func $step_back (param $at i32) (param $end i32) (result i32)
    (local $over i32)
    (select (local.tee $over (i32.sub (i32.add (local.get $at) (i32.const 16)) (local.get $end))) (i32.const 0)
      (i32.gt_s (local.get $over) (i32.const 0))))

  ;; A bit for each of the next 16 bytes before `end` that is `first` or one of the `more` after it.
  (func $matches (param $at i32) (param $end i32) (param $first i32) (param $more i32) (result i32)
    (local $back i32)
    (local.set $back (call $step_back (local.get $at) (local.get $end)))
    (i32.shr_u
      (i8x16.bitmask
        (i8x16.le_u
          (i8x16.sub (v128.load (i32.sub (local.get $at) (local.get $back))) (i8x16.splat (local.get $first)))
          (i8x16.splat (local.get $more))))
      (local.get $back)))

  (func $count_matches (param $at i32) (param $end i32) (param $first i32) (param $more i32) (result i32)
    (local $count i32)
    (loop $next
      (local.set $count (i32.add (local.get $count)
        (i32.popcnt (call $matches (local.get $at) (local.get $end) (local.get $first) (local.get $more)))))
      (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 16))) (local.get $end))))
    (local.get $count))

  ;; The list of the `count` pieces of this text that `byte` separates.
  (func $pieces (param $start i32) (param $end i32) (param $byte i32) (param $count i32) (result i32)
    (local $list i32) (local $item i32) (local $at i32) (local $found i32) (local $length i32) (local $piece i32)
    (if (i32.eqz (local.tee $list (call $new_list (local.get $count)))) (then (return (i32.const 0))))
    (local.set $item (i32.load offset=12 (local.get $list)))
    (local.set $at (i32.sub (local.get $start) (i32.const 16)))
    (loop $next
      (local.set $length (i32.sub (local.get $end) (local.get $start)))
      (if (local.tee $count (i32.sub (local.get $count) (i32.const 1)))
        (then
          (loop $search
            (if (i32.eqz (local.get $found))
              (then
                (local.set $at (i32.add (local.get $at) (i32.const 16)))
                (local.set $found (call $matches (local.get $at) (local.get $end) (local.get $byte) (i32.const 0)))
                (br $search))))
          (local.set $length (i32.sub (i32.add (local.get $at) (i32.ctz (local.get $found))) (local.get $start)))
          (local.set $found (i32.and (local.get $found) (i32.sub (local.get $found) (i32.const 1))))))
      (if (i32.eq (local.get $length) (i32.const 1))
        (then (local.set $piece (call $chr (i32.load8_u (local.get $start)))))
        (else
          (if (i32.eqz (local.tee $piece (call $new_str (local.get $length) (i32.const 127))))
            (then (call $release (local.get $list)) (return (i32.const 0))))
          (memory.copy (i32.add (local.get $piece) (i32.const 20)) (local.get $start) (local.get $length))))
      (i32.store (local.get $item) (local.get $piece))
      (local.set $item (i32.add (local.get $item) (i32.const 4)))
      (local.set $start (i32.add (i32.add (local.get $start) (local.get $length)) (i32.const 1)))
      (br_if $next (local.get $count)))
    (local.get $list))

  (func $quick_split (export "quick_split") (param $text i32) (param $separator i32) (param $most i32) (result i32)
    (local $start i32) (local $end i32) (local $byte i32) (local $count i32)
    (block $other
      (br_if $other (i32.or (i32.eqz (local.get $separator)) (i32.ge_s (local.get $most) (i32.const 0))))
      (br_if $other (i32.ne (call $ascii_length (local.get $separator)) (i32.const 1)))
      (local.set $byte (i32.load8_u offset=20 (local.get $separator)))
      (local.set $start (i32.add (local.get $text) (i32.const 20)))
      (local.set $end (i32.add (local.get $start) (call $ascii_length (local.get $text))))
      (br_if $other (i32.eq (local.get $start) (local.get $end)))
      (local.set $count (call $count_matches (local.get $start) (local.get $end) (local.get $byte) (i32.const 0)))
      (br_if $other (i32.eqz (local.get $count)))
      (return
        (call $pieces (local.get $start) (local.get $end) (local.get $byte) (i32.add (local.get $count) (i32.const 1)))))
    (call $split (local.get $text) (local.get $separator) (local.get $most)))

  ;; For text with no line ending but 10. The others are 11 to 13, and 28 to 30.
  (func $quick_splitlines (export "quick_splitlines") (param $text i32) (param $keeps_ends i32) (result i32)
    (local $start i32) (local $end i32) (local $count i32)
    (block $other
      (br_if $other (local.get $keeps_ends))
      (local.set $start (i32.add (local.get $text) (i32.const 20)))
      (local.set $end (i32.add (local.get $start) (call $ascii_length (local.get $text))))
      (br_if $other (i32.eq (local.get $start) (local.get $end)))
      (br_if $other (call $count_matches (local.get $start) (local.get $end) (i32.const 11) (i32.const 2)))
      (br_if $other (call $count_matches (local.get $start) (local.get $end) (i32.const 28) (i32.const 2)))
      (local.set $count (call $count_matches (local.get $start) (local.get $end) (i32.const 10) (i32.const 0)))
      (br_if $other (i32.eqz (local.get $count)))
      (if (i32.eq (i32.load8_u (i32.sub (local.get $end) (i32.const 1))) (i32.const 10))
        (then (local.set $end (i32.sub (local.get $end) (i32.const 1))))
        (else (local.set $count (i32.add (local.get $count) (i32.const 1)))))
      (return (call $pieces (local.get $start) (local.get $end) (i32.const 10) (local.get $count))))
    (call $splitlines (local.get $text) (local.get $keeps_ends)))

  ;; Below 2^40 the product is off by less than 0.001, so it rounds as the exact one would unless
  ;; it is that near a half. The quotient of two exact numbers is then the float nearest the decimal.
  (func $quick_round (export "quick_round") (param $float i32) (param $arguments i32) (param $count i32) (result i32)
    (local $places i32) (local $scale f64) (local $scaled f64)
    (block $other
      (br_if $other (i32.ne (local.get $count) (i32.const 1)))
      (local.set $places (call $natural_number (i32.load (local.get $arguments))))
      (br_if $other (i32.gt_u (local.get $places) (i32.const 15)))
      (local.set $scale (f64.const 1))
      (loop $more
        (if (local.get $places)
          (then
            (local.set $scale (f64.mul (local.get $scale) (f64.const 10)))
            (local.set $places (i32.sub (local.get $places) (i32.const 1)))
            (br $more))))
      (local.set $scaled (f64.mul (f64.load offset=8 (local.get $float)) (local.get $scale)))
      (br_if $other (i32.eqz (f64.lt (f64.abs (local.get $scaled)) (f64.const 0x1p40))))
      (br_if $other
        (f64.gt (f64.abs (f64.sub (local.get $scaled) (f64.nearest (local.get $scaled)))) (f64.const 0.499)))
      (return (call $new_float (f64.div (f64.nearest (local.get $scaled)) (local.get $scale)))))
    (call $round (local.get $float) (local.get $arguments) (local.get $count))))
