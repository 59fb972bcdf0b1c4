. ./shared/backup.sh

random_mark /var/lib/redis/provisioning-identity
