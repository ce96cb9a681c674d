# The first process of a test host: boot_host.sh NAME SHARED READ_ONLY...
# hosts.py runs it in new namespaces. It prints its outside PID, and lives until its input ends.
set -euo pipefail
[[ $$ == 1 ]] || { echo "this changes the mounts and name of the machine it runs on" >&2; exit 1; }
name=$1 shared=$2
shift 2
read -r outside_pid _ </proc/self/stat
umask 022

# Build a root folder in memory, so that nothing a test writes or installs reaches the real one.
root=$shared/root-$name
mkdir "$root"
mount -t tmpfs -o mode=755 root "$root"
cd "$root"
mkdir -p dev home old opt proc root run sys var/log
mkdir -m 1777 tmp var/tmp
cp -a /etc .
for folder in /usr /bin /sbin /lib /lib64 "$@"; do
  if [[ -L $folder && $folder != /*/* ]]; then
    cp -P "$folder" .
  elif [[ -d $folder ]]; then
    mkdir -p ".$folder"
    mount --bind -o ro "$folder" ".$folder"
  fi
done
mkdir -p ".$shared"
mount --bind "$shared" ".$shared"
mount --rbind /sys sys
mount --rbind /dev dev
mount -t tmpfs shm dev/shm
mount -t proc proc proc
pivot_root . old
umount --lazy /old

hostname "$name"
ip link set lo up
ln -sf "$shared/hosts" /etc/hosts
# There is no name server, so no outside name is ever asked for.
printf '%s: files\n' passwd group shadow hosts >/etc/nsswitch.conf
rm -f /etc/resolv.conf

echo "$outside_pid"
# While bash waits for a child, it also reaps the host's orphans.
cat >/dev/null
exit
