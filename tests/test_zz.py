import os, resource
def cpu():
    s=resource.getrusage(0); c=resource.getrusage(-1); f=[0]*4
    for p in open(f"/proc/self/task/{os.getpid()}/children").read().split():
        f=[a+int(b)/100 for a,b in zip(f,open(f"/proc/{p}/stat").read().rpartition(')')[2].split()[11:15])]
        if 'fork_server' in open(f"/proc/{p}/cmdline").read(): print([l for l in open(f"/proc/{p}/status") if 'RssAnon' in l],end='')
    return [c.ru_utime+c.ru_stime,*f]
def test_x(alice):
    for c,n in (("--version",15),("status",15),("doctor",3)):
        alice("anvil-merge "+c); a=cpu()
        for _ in range(n): alice("anvil-merge "+c)
        print(c,[round((y-x)/n*1000,1) for x,y in zip(a,cpu())])
