namespace TcpKv.Cli.Tests;

public class ServeTests
{
    [Fact]
    public void Serve_takes_the_servers_options_answers_and_drains()
    {
        using var server = Testing.ServerProcess.StartProgram("tcpkv", "Options: ", "serve", "--port=0", "--ExitWithStdin", "true");
        using (Peer peer = server.Connect())
        {
            peer.Send([2, 0, 4, 1, (byte)'k', 1, (byte)'v']);
            Assert.Equal([3, 1, (byte)'v'], peer.Receive(3));
        }

        server.Terminate();

        Assert.Equal(0, server.WaitForExit());
    }
}
