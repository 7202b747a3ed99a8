using System.Net;
using System.Net.Sockets;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Tests.Load;

public sealed class SocketSetTests
{
    [Theory]
    [InlineData(false)]
    [InlineData(true)]
    public void A_refused_connection_is_a_failure_with_its_cause(bool portable)
    {
        // A port that is bound and not listening refuses, and no other program can take it meanwhile.
        using var closedPort = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        closedPort.Bind(new IPEndPoint(IPAddress.Loopback, 0));
        SocketAddress address = closedPort.LocalEndPoint!.Serialize();
        using SocketSet sockets = portable ? new SelectSocketSet(1) : SocketSet.Create(1);

        int result = sockets.Connect(0, address, IPAddress.Loopback);
        Wait.Until(() => result != SocketSet.WouldBlock || (result = sockets.FinishConnect(0, address)) != SocketSet.WouldBlock, "the refusal");
        sockets.Close(0, reset: true);

        Assert.Equal(SocketSet.Failed, result);
        Assert.Contains("refused", sockets.LastError);
    }
}
