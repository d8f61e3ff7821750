import js from '@eslint/js';
import globals from 'globals';

const MARKUP_SINKS = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'setHTMLUnsafe', 'srcdoc'];
const FORMS_THAT_DO_NOT_BUNDLE = [
  'ExportAllDeclaration',
  'ExportDefaultDeclaration',
  'ExportSpecifier',
  'ImportDefaultSpecifier',
  'ImportExpression',
  'ImportNamespaceSpecifier',
];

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
      'no-restricted-syntax': [
        'error',
        ...FORMS_THAT_DO_NOT_BUNDLE.map(selector => ({selector, message: 'See mk/bundle.awk.'})),
      ],
    },
  },
  {files: ['tests/**'], languageOptions: {globals: globals.node}},
  {files: ['tests/**/*.js'], languageOptions: {sourceType: 'commonjs'}},
];
