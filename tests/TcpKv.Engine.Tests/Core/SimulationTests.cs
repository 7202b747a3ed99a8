using System.Globalization;
using System.Text;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Tests.Core;

/// <summary>Random scripts under random splits, short sends, stalls, timers, drains and resets.</summary>
public sealed class SimulationTests
{
    private const int LargestReply = 200_000;
    private const int LargestReceive = 64 * 1024;

    /// <summary>Set <c>SIMULATION_SEEDS</c> for a longer run.</summary>
    [Fact]
    public void The_core_keeps_its_invariants_whatever_happens()
    {
        int seeds = int.Parse(Environment.GetEnvironmentVariable("SIMULATION_SEEDS") ?? "1000", CultureInfo.InvariantCulture);
        HashSet<CloseReason> seen = [];
        int mostBytes = 0;
        for (int seed = 0; seed < seeds; seed++)
        {
            try
            {
                var simulation = new Simulation(new Random(seed));
                seen.Add(simulation.Run());
                mostBytes = Math.Max(mostBytes, simulation.MostBytes);
            }
            catch (Exception error)
            {
                Assert.Fail($"Seed {seed}: {error}");
            }
        }

        CloseReason[] expected =
        [
            CloseReason.PeerClosed, CloseReason.ConnectionLost, CloseReason.HandlerClosed, CloseReason.HandlerFailed,
            CloseReason.IdleTimeout, CloseReason.FrameTimeout, CloseReason.SendTimeout, CloseReason.Drain, CloseReason.DrainTimeout,
        ];
        Assert.Equal(expected, seen.Order());
        Assert.InRange(mostBytes, Output.UsualBound + LargestReply, 4 * (Output.UsualBound + LargestReply + LargestReceive));
    }

    private sealed class Simulation
    {
        private readonly Random _random;
        private readonly ScriptState _script = new();
        private readonly CheckedPool _pool = new();
        private readonly List<byte> _input = [];
        private readonly List<byte> _expected = [];
        private readonly List<byte> _output = [];
        private readonly List<string> _closedGates = [];

        // For each line: where it ends in the input, and where its reply ends in the output.
        private readonly List<(int Input, int Output)> _ends = [(0, 0)];
        private readonly TestConnection _connection;
        private int _delivered;
        private int _deliveredWhileOpen;
        private bool _hasPeerFinished;

        public Simulation(Random random)
        {
            _random = random;
            var options = new TcpServerOptions { IdleTimeoutSeconds = 20 * random.Next(2), FrameTimeoutSeconds = 10, SendTimeoutSeconds = 10 };
            _connection = new TestConnection(_pool, new ScriptHandler(_script), new() { MaxPendingReplies = random.Next(1, 5) }, options);
            for (int line = random.Next(40); line > 0; line--) AddLine(line);
            if (random.Next(4) == 0) _input.AddRange(random.Next(2) == 0 ? "close\njunk\n"u8 : "throw\njunk\n"u8);
        }

        /// <summary>The most that the connection's buffers took at one time.</summary>
        public int MostBytes { get; private set; }

        public CloseReason Run()
        {
            for (int step = 0; step < 300 && !_connection.IsClosed; step++)
            {
                _output.AddRange(Step());
                MostBytes = Math.Max(MostBytes, _pool.RentedBytes);
            }
            Settle();

            (CloseReason reason, _) = Assert.Single(_script.Closes);
            Assert.Equal((0, 0, 0), (_pool.RentedBytes, _pool.StrayReturns, _connection.Core.Server.Admission.Open));
            Assert.Equal(0, _connection.Core.Server.Workers.Sum().Paused);
            Assert.True(_expected.ToArray().AsSpan().StartsWith(_output.ToArray()), "The output isn't a prefix of the right replies.");
            Assert.Equal(reason is CloseReason.ConnectionLost or CloseReason.SendTimeout or CloseReason.DrainTimeout, _connection.WasReset);
            // Short of a reset, every whole request that was read is answered.
            if (!_connection.WasReset) Assert.Equal(_ends.Last(end => end.Input <= _deliveredWhileOpen).Output, _output.Count);
            return reason;
        }

        private void AddLine(int number)
        {
            int length = _random.Next(_random.Next(8) == 0 ? LargestReply : 100);
            string echo = new((char)('A' + number % 26), length % 5000);
            (string line, byte[] reply) = _random.Next(6) switch
            {
                0 => ($"fill {length}", ScriptHandler.Pattern(length)),
                1 => ($"stream {length}", ScriptHandler.Pattern(length)),
                2 => ($"timer {length % 500}", "rang\n"u8.ToArray()),
                3 => ($"await {number}", Encoding.ASCII.GetBytes($"{number}\n")),
                _ => (echo, Encoding.ASCII.GetBytes(echo + "\n")),
            };
            if (line.StartsWith("await", StringComparison.Ordinal)) _closedGates.Add($"{number}");
            _input.AddRange(Encoding.ASCII.GetBytes(line + "\n"));
            _expected.AddRange(reply);
            _ends.Add((_input.Count, _expected.Count));
        }

        private byte[] Step()
        {
            switch (_random.Next(1000))
            {
                case < 450: return Deliver(_random.Next(1, _random.Next(4) == 0 ? LargestReceive : 30));
                case < 700: return _connection.AllowOutput(_random.Next(3) == 0 ? _random.Next(10) : _random.Next(100_000));
                case < 850: return _connection.Wait(TimeSpan.FromMilliseconds(_random.Next(300)));
                case < 990: return OpenGate();
                case < 994: return _connection.Wait(TimeSpan.FromSeconds(25));
                case < 996: return _connection.Drain();
                case < 998: return Finish();
                default:
                    _connection.Reset();
                    return _connection.TakeOutput();
            }
        }

        // Now and then bytes arrive although input is paused, as they do from a receive that was already under way.
        private byte[] Deliver(int count)
        {
            if (_hasPeerFinished || (!_connection.WantsInput && _random.Next(20) > 0)) return [];

            byte[] bytes = [.. _input.GetRange(_delivered, Math.Min(count, _input.Count - _delivered))];
            _delivered += bytes.Length;
            if (_connection.CloseReason is null) _deliveredWhileOpen = _delivered;
            return _connection.Receive(bytes);
        }

        private byte[] OpenGate()
        {
            if (_closedGates.Count == 0) return [];

            int index = _random.Next(_closedGates.Count);
            _script.Open(_closedGates[index]);
            _closedGates.RemoveAt(index);
            return _connection.TakeOutput();
        }

        private byte[] Finish()
        {
            _hasPeerFinished = true;
            return _connection.ReceiveEnd();
        }

        private void Settle()
        {
            _output.AddRange(_connection.AllowOutput(long.MaxValue));
            while (_closedGates.Count > 0) _output.AddRange(OpenGate());
            _output.AddRange(Finish());
            _output.AddRange(_connection.Wait(TimeSpan.FromMinutes(1)));
            Assert.True(_connection.IsClosed, "It never closed.");
        }
    }
}
