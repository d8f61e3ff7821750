import js from '@eslint/js';
import globals from 'globals';

const MARKUP_SINKS = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'setHTMLUnsafe', 'srcdoc'];

export default [
  {ignores: ['build/']},
  js.configs.recommended,
  {
    rules: {
      eqeqeq: 'error',
      'no-eval': 'error',
      'no-shadow': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
  {
    files: ['cli/page/web/*.js'],
    languageOptions: {globals: globals.browser},
    rules: {
      'no-restricted-properties': [
        'error',
        ...MARKUP_SINKS.map(property => ({property, message: 'Names must stay text.'})),
      ],
    },
  },
  {files: ['tests/**'], languageOptions: {globals: globals.node}},
  {files: ['tests/**/*.js'], languageOptions: {sourceType: 'commonjs'}},
];
