/**
 * The scan and the label, as textures for a slice shader of our own.
 *
 * NiiVue would recolour a whole volume, and compute its gradients, at each change of sequence or
 * window. With no GPU that takes seconds. So it gets an empty volume of the same extent to lay out,
 * and this shader fills the slices.
 */

import { NVImage, type Niivue } from "@niivue/niivue";

import { COLOURS } from "./regions.ts";
import type { Space } from "./space.ts";

export interface Style {
  /** The intensities that are black and white. */
  window: number[];
  opacity: number;
  outline: boolean;
  visible: boolean;
}

// Texture units that NiiVue uses only for a tool that we don't.
const UNITS = { scan: 14, label: 15 };
const PALETTE = Array.from({ length: 12 }, (_, code) =>
  [1, 3, 5].map((at) => parseInt((COLOURS[code] ?? "#000000").slice(at, at + 2), 16) / 255),
);
const SHADER = `#version 300 es
precision highp float;
uniform highp sampler3D scan;
uniform highp usampler3D label;
uniform vec2 window;
uniform vec2 strength;
uniform vec3 palette[12];
in vec3 texPos;
out vec4 color;
void main() {
  vec3 across = 1.5 * dFdx(texPos), up = 1.5 * dFdy(texPos);
  vec3 shade = vec3(clamp((texture(scan, texPos).r - window.x) / (window.y - window.x), 0., 1.));
  uint code = texture(label, texPos).r;
  if (code != 0u) {
    uvec4 around = uvec4(
      texture(label, texPos + across).r, texture(label, texPos - across).r,
      texture(label, texPos + up).r, texture(label, texPos - up).r);
    // The fill tints the scan as well as covering it, so that it shows on bright tumour too.
    vec3 tinted = palette[code] * (0.35 + 0.65 * shade);
    shade = around == uvec4(code) ? mix(shade, tinted, strength.x) : mix(shade, palette[code], strength.y);
  }
  color = vec4(shade, 1.);
}`;

export class Layers {
  #shape = [1, 1, 1];

  constructor(private readonly niivue: Niivue) {
    const { gl } = niivue;
    niivue.setCustomSliceShader(SHADER);
    for (const [name, unit] of Object.entries(UNITS)) {
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_3D, gl.createTexture());
      for (const key of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER]) {
        gl.texParameteri(gl.TEXTURE_3D, key, name === "scan" ? gl.LINEAR : gl.NEAREST);
      }
      for (const key of [gl.TEXTURE_WRAP_R, gl.TEXTURE_WRAP_S, gl.TEXTURE_WRAP_T]) {
        gl.texParameteri(gl.TEXTURE_3D, key, gl.CLAMP_TO_EDGE);
      }
      gl.uniform1i(this.#uniform(name), unit);
    }
    gl.uniform3fv(this.#uniform("palette"), PALETTE.flat());
  }

  /** What NiiVue is given in place of a scan. */
  static async placeholder({ shape, spacing }: Space): Promise<NVImage> {
    const [x, y, z] = shape.map((count, n) => (count * spacing[n]) / 2);
    const affine = [x, 0, 0, -x / 2, 0, y, 0, -y / 2, 0, 0, z, -z / 2, 0, 0, 0, 1];
    const bytes = NVImage.createNiftiArray([2, 2, 2], [x, y, z], affine, undefined, Uint8Array.of(0, 0, 0, 0, 0, 0, 0, 1));
    return NVImage.loadFromFile({ file: new File([bytes.slice()], "extent.nii") });
  }

  /** From half-precision floats, the first axis fastest. */
  setScan(voxels: ArrayBuffer, shape: number[]): void {
    const { gl } = this.niivue;
    this.#shape = shape;
    this.#upload(UNITS.scan, gl.R16F, gl.RED, gl.HALF_FLOAT, new Uint16Array(voxels));
  }

  setLabel(codes: Uint8Array | null): void {
    const { gl } = this.niivue;
    this.#upload(UNITS.label, gl.R8UI, gl.RED_INTEGER, gl.UNSIGNED_BYTE, codes);
  }

  restyle({ window, opacity, outline, visible }: Style): void {
    const { gl } = this.niivue;
    gl.uniform2fv(this.#uniform("window"), window);
    gl.uniform2fv(this.#uniform("strength"), visible ? [outline ? 0 : opacity, 1] : [0, 0]);
  }

  #upload(unit: number, internal: number, format: number, type: number, data: ArrayBufferView | null) {
    const { gl } = this.niivue;
    const [width, height, depth] = data ? this.#shape : [1, 1, 1];
    gl.activeTexture(gl.TEXTURE0 + unit);
    gl.pixelStorei(gl.UNPACK_ALIGNMENT, 1);
    gl.texImage3D(gl.TEXTURE_3D, 0, internal, width, height, depth, 0, format, type, data);
    gl.activeTexture(gl.TEXTURE0);
  }

  #uniform(name: string): WebGLUniformLocation | null {
    const { gl, customSliceShader } = this.niivue;
    gl.useProgram(customSliceShader!.program);
    return gl.getUniformLocation(customSliceShader!.program, name);
  }
}
