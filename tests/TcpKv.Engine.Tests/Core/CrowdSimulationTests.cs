using System.Globalization;
using System.Runtime.InteropServices;
using System.Text;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Tests.Core;

/// <summary>Honest and stalling clients that want far more than the budget, with pushes, wakes and allocations that fail.</summary>
public sealed class CrowdSimulationTests
{
    private const int BudgetBytes = 1 << 20;
    private const int LargestMessage = 600_000;
    private const int LargestReceive = 64 * 1024;
    private const int MostTicks = 2000;

    // No reply has these bytes.
    private const byte WakeMark = 252;
    private const byte PushMark = 253;

    /// <summary>Set <c>SIMULATION_SEEDS</c> for a longer run.</summary>
    [Fact]
    public void Honest_clients_finish_whatever_the_crowd_does()
    {
        int seeds = int.Parse(Environment.GetEnvironmentVariable("SIMULATION_SEEDS") ?? "1000", CultureInfo.InvariantCulture) / 10;
        HashSet<CloseReason> seen = [];
        for (int seed = 0; seed < seeds; seed++)
        {
            try
            {
                seen.UnionWith(Simulate(new Random(seed)));
            }
            catch (Exception error)
            {
                Assert.Fail($"Seed {seed}: {error}");
            }
        }
        Assert.Superset(new HashSet<CloseReason> { CloseReason.PeerClosed, CloseReason.BufferLimit, CloseReason.OutOfResources }, seen);
    }

    /// <summary>An upload keeps its slot until its last frame, and those that queue for one hold their first frames meanwhile.</summary>
    [Fact]
    public void Uploads_that_queue_behind_a_concurrency_limit_all_finish()
    {
        for (int seed = 0; seed < 6; seed++)
        {
            var random = new Random(seed);
            var server = new SimulatedServer(new() { MaxBufferMb = BudgetBytes >> 20, FrameTimeoutSeconds = 0, SendTimeoutSeconds = 0 });
            int slots = random.Next(1, 4);
            Upload[] uploads = [.. Enumerable.Range(0, random.Next(6, 16)).Select(_ => new Upload(server, random))];
            for (int tick = 0; uploads.Any(upload => !upload.IsDone); tick++)
            {
                Assert.True(tick < MostTicks, $"Seed {seed}: the uploads are deadlocked.");
                for (int step = 0; step < 64; step++)
                {
                    random.Shuffle(uploads);
                    if (uploads.Count(upload => upload.HasSlot) < slots) uploads.FirstOrDefault(upload => upload.IsQueued)?.Admit();
                    foreach (Upload upload in uploads) upload.Step();
                    server.Run();
                }
                server.Wait(SimulatedServer.Tick);
            }
            Assert.All(uploads, upload => upload.Check());
            Assert.Equal((0L, 0), (server.Context.BufferedBytes, server.Context.Budget.Waiting));
        }
    }

    private static List<CloseReason> Simulate(Random random)
    {
        // With no time-outs, only the budget can end a stall.
        var server = new SimulatedServer(new() { MaxBufferMb = BudgetBytes >> 20, FrameTimeoutSeconds = 0, SendTimeoutSeconds = 0 });
        int failures = 0;
        if (random.Next(3) == 0) server.Pool.IsOutOfMemory = () => random.Next(150) == 0 && ++failures > 0;
        Client[] clients = [.. Enumerable.Range(0, random.Next(2, 12)).Select(_ => new Client(server, random))];

        for (int tick = 0; clients.Any(client => client.IsHonest && !client.Connection.IsClosed); tick++)
        {
            Assert.True(tick < MostTicks, "An honest client is stuck.");
            for (int step = 0; step < 8; step++)
            {
                random.Shuffle(clients);
                foreach (Client client in clients) client.Step();
                server.Run();
            }
            server.Wait(SimulatedServer.Tick);
        }

        foreach (Client client in clients) client.Leave();
        foreach (Client client in clients) client.Check();
        List<CloseReason> reasons = [.. clients.Select(client => client.Connection.Reason)];
        Assert.True(reasons.Count(reason => reason == CloseReason.OutOfResources) <= failures, "One failed allocation cost several connections.");
        Assert.Equal((0, 0, 0L), (server.Pool.RentedBytes, server.Pool.StrayReturns, server.Context.BufferedBytes));
        Assert.Equal((0, 0, 0L), (server.Context.Admission.Open, server.Context.Budget.Waiting, server.Context.Workers.Sum().Paused));
        return reasons;
    }

    private sealed class Upload
    {
        private readonly TaskCompletionSource _slot = new();
        private readonly SimulatedConnection _connection;
        private readonly Random _random;
        private readonly byte[] _bytes;
        private bool _hasAsked;
        private int _delivered;

        public Upload(SimulatedServer server, Random random)
        {
            _random = random;
            _bytes = Encoding.ASCII.GetBytes(string.Concat("abc".Select(letter => new string(letter, random.Next(LargestMessage)) + "\n")));
            _connection = server.Connect(new AwaitingEcho(() =>
            {
                _hasAsked = true;
                return _slot.Task;
            }));
        }

        public bool IsDone => _connection.IsClosed || _connection.Sent.WrittenCount == _bytes.Length;

        public bool IsQueued => _hasAsked && !_slot.Task.IsCompleted;

        public bool HasSlot => _slot.Task.IsCompleted && !IsDone;

        public void Admit() => _slot.SetResult();

        public void Step()
        {
            int count = Math.Min(_random.Next(1, LargestReceive), Math.Min(_connection.ReceiveLimit, _bytes.Length - _delivered));
            if (count == 0 || !_connection.WantsInput) return;

            _delivered += count;
            _connection.Arrive(_bytes.AsSpan(_delivered - count, count));
        }

        public void Check() => Assert.True(_connection.Sent.WrittenSpan.SequenceEqual(_bytes), $"It ended as {_connection.Reason}.");
    }

    private sealed class Client
    {
        private readonly SimulatedServer _server;
        private readonly Random _random;
        private readonly ScriptState _script = new() { WakeReply = [WakeMark] };
        private readonly Queue<(string Name, byte[] Reply)> _closedGates = new();
        private readonly List<byte> _replies = [];
        private readonly byte[] _requests;
        private readonly int _stallsAt;
        private int _delivered;
        private int _pushedBytes;
        private int _wakes;
        private int _promptWakes;

        public Client(SimulatedServer server, Random random)
        {
            _server = server;
            _random = random;
            _requests = Encoding.ASCII.GetBytes(string.Concat(Enumerable.Range(0, random.Next(1, 6)).Select(Request)));
            _stallsAt = random.Next(3) == 0 ? random.Next(_requests.Length) : int.MaxValue;
            Connection = server.Connect(new ScriptHandler(_script));
        }

        public SimulatedConnection Connection { get; }

        public bool IsHonest => _stallsAt == int.MaxValue;

        private bool HasStalled => _delivered >= _stallsAt;

        public void Step()
        {
            if (Connection.IsClosed) return;

            Connection.AllowOutput(HasStalled ? 0 : _random.Next(8 * 1024, 200_000));
            if (Connection.WantsInput && !HasStalled) Send();
            if (_random.Next(8) == 0 && _closedGates.TryDequeue(out (string Name, byte[] Reply) gate)) _script.Gate(gate.Name).SetResult(gate.Reply);
            if (_random.Next(20) == 0) Push(_random.Next(1, 2000));
            if (_random.Next(20) == 0) Wake();
        }

        public void Leave()
        {
            Connection.Abort(_server.Worker, CloseReason.ConnectionLost);
            Connection.Run();
        }

        public void Check()
        {
            Assert.Single(_script.Closes);
            ReadOnlySpan<byte> sent = Connection.Sent.WrittenSpan;
            int replyBytes = 0;
            foreach (Range between in sent.SplitAny([WakeMark, PushMark]))
            {
                Assert.True(CollectionsMarshal.AsSpan(_replies)[replyBytes..].StartsWith(sent[between]), "The output isn't a prefix of the right replies.");
                replyBytes += sent[between].Length;
            }
            Assert.True(sent.Count(WakeMark) <= _wakes, "The handler was woken unasked.");
            if (!IsHonest || Connection.Reason == CloseReason.OutOfResources) return;

            Assert.Equal((CloseReason.PeerClosed, false), (Connection.Reason, Connection.WasReset));
            Assert.Equal((_replies.Count, _pushedBytes), (replyBytes, sent.Count(PushMark)));
            Assert.True(sent.Count(WakeMark) >= _promptWakes, "A wake was lost.");
        }

        private string Request(int number)
        {
            int length = _random.Next(_random.Next(3) == 0 ? 100 : LargestMessage);
            int kind = _random.Next(5);
            if (kind >= 3)
            {
                string line = new string((char)('A' + number), length) + "\n";
                _replies.AddRange(Encoding.ASCII.GetBytes(line));
                return line;
            }

            byte[] reply = ScriptHandler.Pattern(length);
            _replies.AddRange(reply);
            if (kind < 2) return kind == 0 ? $"fill {length}\n" : $"stream {length}\n";

            _closedGates.Enqueue(($"{number}", reply));
            return $"await {number}\n";
        }

        private void Send()
        {
            int count = Math.Min(_random.Next(8 * 1024, LargestReceive), Math.Min(Connection.ReceiveLimit, _requests.Length - _delivered));
            _delivered += count;
            if (count > 0) Connection.Arrive(_requests.AsSpan(_delivered - count, count));
            else Connection.ArriveAtEnd();
        }

        private void Push(int length)
        {
            if (Connection.Handle.TrySend(Enumerable.Repeat(PushMark, length).ToArray())) _pushedBytes += length;
        }

        private void Wake()
        {
            Connection.Handle.Wake();
            _wakes++;

            // Any other may be held back behind the output, and then joined to a later one or overtaken by the close.
            if (Connection.State == ConnectionState.Open && Connection.Outbox.UnsentBytes == 0) _promptWakes++;
        }
    }
}
