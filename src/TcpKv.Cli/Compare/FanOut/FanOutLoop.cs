using System.Buffers;
using System.Net;
using System.Text;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>Many listeners, of which the first speaks: again as soon as all have heard its last message.</summary>
internal sealed class FanOutLoop : ConnectionLoop<Connection>
{
    public const int MessageBytes = 64;

    private const int MaxConnectsAtOnce = 256;
    private const long ReplyTimeout = 10 * Clock.Second;

    private readonly Talk _talk;
    private string? _failure;

    public FanOutLoop(int listeners)
        : this(listeners, new Talk())
    {
    }

    private FanOutLoop(int listeners, Talk talk)
        : base([.. Enumerable.Range(0, listeners).Select(slot => new Connection(slot, new Listening(talk)))], SocketSet.Create(listeners)) => _talk = talk;

    public void Join(IPEndPoint server, CancellationToken cancellation)
    {
        foreach (Connection[] wave in Connections.Chunk(MaxConnectsAtOnce))
        {
            _talk.Unheard += wave.Length;
            foreach (Connection connection in wave)
                Connect(connection, server.Serialize());
            WaitUntilAllHaveHeard(cancellation);
        }
    }

    /// <summary>Sends at least one message. The tally counts each delivery.</summary>
    public Tally Speak(TimeSpan duration, CancellationToken cancellation)
    {
        Tally = new Tally();
        long endAt = Clock.Now + Clock.FromSeconds(duration.TotalSeconds);
        do
        {
            _talk.Begin(Connections.Length);
            Output.Write(_talk.Message);
            Send(Connections[0]);
            WaitUntilAllHaveHeard(cancellation);
        }
        while (Clock.Now < endAt);
        return Tally;
    }

    protected override void OnReady(Connection connection, long now)
    {
    }

    protected override void OnFailed(Connection connection, ErrorKind kind, string message) => _failure ??= $"{kind}: {message}";

    private void WaitUntilAllHaveHeard(CancellationToken cancellation)
    {
        for (long giveUpAt = Clock.Now + ReplyTimeout; _talk.Unheard > 0; Poll(giveUpAt))
        {
            cancellation.ThrowIfCancellationRequested();
            if (_failure is not null || Clock.Now > giveUpAt)
                throw new ContenderException(_failure ?? $"{_talk.Unheard:N0} connections got nothing within {Clock.ToSeconds(ReplyTimeout)} s.");
        }
    }

    /// <summary>The message that is on its way. The first is the server's greeting.</summary>
    private sealed class Talk
    {
        public byte[] Message { get; private set; } = "\n"u8.ToArray();

        public long Number { get; private set; }

        public long SentAt { get; private set; }

        public int Unheard { get; set; }

        public void Begin(int listeners)
        {
            Number++;
            Message = Encoding.ASCII.GetBytes($"{Number}\n".PadLeft(MessageBytes, '.'));
            SentAt = Clock.Now;
            Unheard = listeners;
        }
    }

    private sealed class Listening(Talk talk) : Conversation
    {
        public override IEnumerable<(long DueAt, int Count)> Unanswered => [];

        public override void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt) => throw new NotSupportedException("A listener asks nothing.");

        public override int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally)
        {
            if (Replies > talk.Number)
                throw Unrequested();
            if (!talk.Message.AsSpan().StartsWith(input))
                throw WrongValue(talk.Message, input);
            if (input.Length < talk.Message.Length)
                return 0;

            tally.Answer(talk.SentAt, now);
            talk.Unheard--;
            InFlight++;
            Retire();
            return input.Length;
        }
    }
}
