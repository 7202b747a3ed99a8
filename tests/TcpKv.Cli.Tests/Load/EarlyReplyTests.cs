using System.Net;
using System.Net.Sockets;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Tests.Load;

public sealed class EarlyReplyTests
{
    [SkippableTheory]
    [InlineData(true, "Connection: close\r\nContent-Length: 0\r\n")]
    [InlineData(true, "Content-Length: 0\r\n")]
    [InlineData(false, "Connection: close\r\nContent-Length: 0\r\n")]
    public void A_reply_that_came_before_a_send_failed_is_read(bool usesEpoll, string fields)
    {
        Skip.IfNot(EpollSocketSet.IsSupported, "Other systems may drop what was received when a reset comes.");
        using var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        var connection = new Connection(0, new HttpConversation(HttpFlags.ToRequests("POST", ["/"], [], null), new Random(1)));
        using var loop = new OneConnection(connection, usesEpoll ? new EpollSocketSet(1) : new SelectSocketSet(1));
        loop.Open(listener.LocalEndpoint);
        using (Socket accepted = listener.AcceptSocket())
        {
            accepted.Send(System.Text.Encoding.ASCII.GetBytes($"HTTP/1.1 413 Too Large\r\n{fields}\r\n"));
            accepted.Close(timeout: 0);
        }

        loop.AskUntilClosed();

        Assert.Equal(new ErrorCount(ErrorKind.Refused, 1, "The server said 413 Payload Too Large to POST /"), Assert.Single(loop.Tally.Errors));
    }

    private sealed class OneConnection(Connection connection, SocketSet sockets) : ConnectionLoop<Connection>([connection], sockets)
    {
        public void Open(EndPoint server)
        {
            Connect(Connections[0], server.Serialize());
            PollUntil(ConnectionState.Open);
        }

        public void AskUntilClosed()
        {
            Connections[0].Conversation.WriteRequests(Output, 1, Clock.Now);
            Send(Connections[0]);
            PollUntil(ConnectionState.Closed);
        }

        protected override void OnReady(Connection connection, long now)
        {
        }

        protected override void OnFailed(Connection connection, ErrorKind kind, string message) => Tally.Fail(kind, message);

        private void PollUntil(ConnectionState state) => Wait.Until(() => !Poll(wakeAt: 0) && Connections[0].State == state, $"the connection to be {state}");
    }
}
