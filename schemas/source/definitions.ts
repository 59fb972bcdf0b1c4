import Type, { type Static, type TProperties, type TSchema } from 'typebox';

// Unions are written as a list of types, never as anyOf, so that each mistake has exactly one message.
// `patternErrorMessage` completes the sentence "KEY must be …"; editors show it too.

export const text = (description: string): Type.TString => Type.String({ description });

export const flag = (description: string): Type.TBoolean => Type.Boolean({ description });

export const texts = (description: string): Type.TArray<Type.TString> => Type.Array(Type.String(), { description });

export const matching = (pattern: string, patternErrorMessage: string, description: string): Type.TString =>
  Type.String({ pattern, patternErrorMessage, description });

export const oneOf = <const Value extends string>(values: Value[], description: string): Type.TUnsafe<Value> =>
  Type.Unsafe<Value>({ type: 'string', enum: values, description });

/** An object that refuses unknown keys. */
export const closed = <Properties extends TProperties>(
  properties: Properties,
  description: string,
): Type.TObject<Properties> => Type.Object(properties, { additionalProperties: false, description });

export function optional<Properties extends TProperties>(
  properties: Properties,
): { [Key in keyof Properties]: Type.TOptional<Properties[Key]> } {
  const entries = Object.entries(properties).map(([key, schema]) => [key, Type.Optional(schema)]);
  return Object.fromEntries(entries) as { [Key in keyof Properties]: Type.TOptional<Properties[Key]> };
}

export const mapOf = <Value extends TSchema>(
  value: Value,
  description: string,
  keys?: TSchema,
): Type.TUnsafe<Record<string, Static<Value>>> =>
  Type.Unsafe({ type: 'object', additionalProperties: value, description, ...(keys && { propertyNames: keys }) });

/** A map whose content is checked elsewhere, or not at all. */
export const anyMap = (description: string): Type.TUnsafe<Record<string, unknown>> =>
  Type.Unsafe({ type: 'object', description });

/** An object that can be written as its name alone. */
export const nameOr = <Full extends Type.TObject>(full: Full): Type.TUnsafe<string | Static<Full>> =>
  Type.Unsafe({ ...full, type: ['string', 'object'], pattern: NAME_PATTERN, patternErrorMessage: NAME_RULE });

// Names become folder names on both sides, so none may hold a slash or start with a dot or a dash.
const NAME_PATTERN = '^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$';
const NAME_RULE = 'up to 63 letters, digits, dots, dashes or underscores, starting with a letter or digit';

export const name = (description: string): Type.TString => matching(NAME_PATTERN, NAME_RULE, description);

export const names = (description: string): Type.TArray<Type.TString> => Type.Array(name('A name'), { description });

export const hostname = (description: string): Type.TString =>
  matching(
    '^(?=.{1,253}$)[A-Za-z0-9][A-Za-z0-9_-]{0,62}(\\.[A-Za-z0-9_-]{1,63})*$',
    'a host name: letters, digits and dashes, in parts separated by dots',
    description,
  );

export const address = (description: string): Type.TString =>
  matching('^([A-Za-z0-9_:][A-Za-z0-9._:%-]*)?$', 'an IP address or a DNS name, without a port', description);

export const variableName = matching(
  '^[A-Za-z_][A-Za-z0-9_-]*$',
  'letters, digits, dashes or underscores, not starting with a digit',
  'A variable name',
);

export const variables = (description: string): Type.TUnsafe<Record<string, unknown>> =>
  mapOf(Type.Unknown(), description, variableName);

export const port = (description: string): Type.TInteger => Type.Integer({ minimum: 1, maximum: 65535, description });

export const duration = (description: string): Type.TUnsafe<string | number> =>
  Type.Unsafe({
    type: ['string', 'number'],
    minimum: 0,
    pattern: '^(\\d+(\\.\\d+)?|(\\d+(\\.\\d+)? ?(ms|s|m|h|d) ?)+)$',
    patternErrorMessage: 'a duration, such as 300, 90s or 5m',
    description,
  });

export const countOrPercentage = (description: string): Type.TUnsafe<string | number> =>
  Type.Unsafe({
    type: ['string', 'integer'],
    minimum: 1,
    pattern: '^([1-9]\\d*|([1-9]\\d?|100)%)$',
    patternErrorMessage: 'a count or a percentage, such as 2 or 25%',
    description,
  });

export const presence = oneOf(['present', 'absent'], '`absent` asks for its removal');

export const installMode = oneOf(
  ['library', 'server', 'library-server', 'server-library', 'getfile'],
  'Which folders run. Default: the mode in its record, or `library` the first time',
);

export const scriptLimits = {
  timeout: duration('How long each script may run. Default: no limit'),
  retries: Type.Integer({ minimum: 0, maximum: 100, description: 'How often a failed script is tried again' }),
  max_unavailable: countOrPercentage('How many servers that have it change at once'),
  on_failure: Type.Unsafe<'stop' | 'rollback'>({
    enum: ['stop', 'rollback'],
    description: '`rollback` puts the last good install back when an update fails. Default: `stop`',
  }),
};

export const format = Type.Integer({ enum: [1], description: 'The version of this file format. Default: 1' });

export const inputs = mapOf(
  anyMap('A JSON Schema'),
  'A JSON Schema per input. One with no default is required; `secret: true` masks it',
  variableName,
);

export const outputs = (
  description: string,
): Type.TUnsafe<Record<string, { secret?: boolean; description?: string }>> =>
  mapOf(
    closed(optional({ secret: flag('True masks it'), description: text('One line') }), 'An output'),
    description,
    variableName,
  );

export type InstallMode = Static<typeof installMode>;
