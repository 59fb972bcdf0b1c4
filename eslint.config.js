import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';
import { oneWayImports } from './scripts/layers.js';

const PHASE_READS = ['MemberExpression[property.name="phase"]', 'ObjectPattern > Property[key.name="phase"]'];
const ONLY_THE_ENGINE = 'Only the engine knows the phase. Split the work among the methods of a Unit.';

export default defineConfig(
  { ignores: ['dist', 'build'] },
  js.configs.recommended,
  typescript.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }] },
  },
  { files: ['bin/*.js'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['src/**/*.ts', 'providers/**/*.ts', 'schemas/**/*.ts'],
    extends: [typescript.configs.recommendedTypeChecked],
    plugins: { own: { rules: { 'one-way-imports': oneWayImports } } },
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      'no-console': 'error',
      'own/one-way-imports': 'error',
    },
  },
  {
    files: ['src/**/*.ts'],
    // A report names the phase that it came from.
    ignores: ['src/engine/**', 'src/report/steps.ts'],
    rules: {
      'no-restricted-syntax': ['error', ...PHASE_READS.map((selector) => ({ selector, message: ONLY_THE_ENGINE }))],
    },
  },
);
