using System.Text;

namespace TcpKv.Examples.Tests;

public class RedisTests
{
    [SkippableFact]
    public void The_real_redis_tools_work()
    {
        string cli = Programs.Require("redis-cli", "redis-tools"), benchmark = Programs.Require("redis-benchmark", "redis-tools");
        using ServerProcess redis = Example.Start("Redis", Contenders.EventLoopInline);
        string Run(string tool, string arguments) => ProgramRun.Succeed(tool, ["-h", "127.0.0.1", "-p", $"{redis.Port("Redis")}", .. arguments.Split(' ')]);
        string Cli(string command) => Run(cli, command);

        Assert.Equal(
            ["PONG", "hi", "OK", "one", "OK", "three", "1", ""],
            [Cli("PING"), Cli("ECHO hi"), Cli("SET k one"), Cli("get k"), Cli("SET k three"), Cli("GET k"), Cli("DEL k other"), Cli("GET k")]);

        string report = Run(benchmark, "-t ping,set,get -n 2000 -c 8 -P 8 -d 100 --csv");
        Assert.Equal(["test", "PING_INLINE", "PING_MBULK", "SET", "GET"], report.Split('\n').Where(row => row.StartsWith('"')).Select(row => row.Split(',')[0].Trim('"')));
        Assert.Equal(100, Cli("GET key:__rand_int__").Length);
    }

    [Fact]
    public void Commands_may_be_split_anywhere_and_a_broken_one_closes_after_the_earlier_replies()
    {
        using ServerProcess redis = Example.Start("Redis", Contenders.Auto);
        Peer split = redis.Connect("Redis");
        split.Trickle("*3\r\n$3\r\nSET\r\n$0\r\n\r\n$4\r\na\r\nb\r\n\r\n*0\r\nNOPE\n*2\r\n$3\r\nGET\r\n$0\r\n\r\n"u8);
        split.HalfClose();
        Assert.Matches(@"^\+OK\r\n-ERR unknown command[^\n]*\n\$4\r\na\r\nb\r\n$", Encoding.UTF8.GetString(split.ReceiveToEnd()));

        string[] broken = ["*1\r\n:1\r\n", "*1\r\n$-1\r\n", "*1\r\n$1\r\nab\r\n", "*1025\r\n", "*1\r\n$99999999999\r\n", "*0000000000000", "SET k \"a b\"\r\n"];
        foreach (string command in broken)
        {
            Peer peer = redis.Connect("Redis");
            peer.Send("PING\r\n" + command);
            Assert.StartsWith("+PONG\r\n-ERR Protocol error", Encoding.UTF8.GetString(peer.ReceiveToEnd()));
        }
    }
}
