package console

import "reflect"

// RedactFields returns a deep copy of record with secrets removed from every string in it.
// Everything that afk posts is rendered from such records.
func (c *Console) RedactFields[T any](record T) T {
	c.redactValue(reflect.ValueOf(&record).Elem())
	return record
}

func (c *Console) redactValue(v reflect.Value) {
	if !v.CanSet() || v.IsZero() {
		return
	}
	copyRedacted := func(original reflect.Value) reflect.Value {
		redacted := reflect.New(original.Type()).Elem()
		redacted.Set(original)
		c.redactValue(redacted)
		return redacted
	}
	switch v.Kind() {
	case reflect.String:
		v.SetString(c.Redact(v.String()))
	case reflect.Pointer:
		v.Set(copyRedacted(v.Elem()).Addr())
	case reflect.Struct:
		for _, field := range v.Fields() {
			c.redactValue(field)
		}
	case reflect.Slice:
		redacted := reflect.MakeSlice(v.Type(), v.Len(), v.Len())
		for i := range v.Len() {
			redacted.Index(i).Set(copyRedacted(v.Index(i)))
		}
		v.Set(redacted)
	case reflect.Map:
		redacted := reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			redacted.SetMapIndex(key, copyRedacted(value))
		}
		v.Set(redacted)
	}
}
