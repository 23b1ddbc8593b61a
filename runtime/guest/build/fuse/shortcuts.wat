;; Quick ways through CPython's functions for their commonest inputs. Each gives exactly what the
;; function would, and leaves every other input to it.
;;
;; An object has its type at 4. An `int` has at 8 its sign (0 above zero, 1 zero, 2 below) plus 8 for
;; each digit of 30 bits, and its first digit at 12. A `float` has its value at 8. A `str` has its
;; length at 8 and flags at 16; with both of 0x60 it is ASCII, and its text starts at 20.
(module
  (import "env" "memory" (memory 0))
  (import "env" "PyLong_Type" (global $int i32))
  (import "env" "PyUnicode_Type" (global $str i32))
  (import "env" "PyUnicode_New" (func $new_str (param i32 i32) (result i32)))
  (import "env" "PyUnicode_FromOrdinal" (func $chr (param i32) (result i32)))
  (import "env" "PyLong_FromLong" (func $new_int (param i32) (result i32)))
  (import "env" "PyFloat_FromDouble" (func $new_float (param f64) (result i32)))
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
