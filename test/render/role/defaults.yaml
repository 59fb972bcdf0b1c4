---
# Variables as a role's author writes them.
enabled: yes
disabled: Off
quoted: 'no'
mode: 0644
ratio: 1.0
big: 10_000
nothing:
name_of_app: shop
root: '/srv/{{ name_of_app }}'
port: '{{ 8000 + 80 }}'
copy: '{{ users }}'
unused: '{{ not_there }}'
pattern: "{{ 'a.b' | regex_replace('(\\w)\\.(\\w)', '\\2-\\1') }}"
literal: !unsafe '{{ $labels.instance }}'
ports: { 443: https, 80: http }
limits: { soft: 1, hard: 2 }
users:
  - { name: mia, groups: [adm, web], shell: /bin/zsh }
  - { name: Ada, groups: [] }
  - { name: "o'hara", groups: [web], admin: true }
document:
  plain: a long text with many words in it, which goes on and on until it must be folded onto the next line
  tricky: ['yes', '1.5', '', 'a: b', "two\nlines\n", ' lead', "tab\there", é]
  nested: [{ z: 1, a: [[], {}] }, ~]
